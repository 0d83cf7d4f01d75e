"""The one decision. It is pure, so that listing and calling can never disagree."""

from dataclasses import dataclass

from subactid_mcp.refusals import Refusal
from subactid_mcp.tokens.caller import Caller


@dataclass(frozen=True, slots=True)
class Rule:
    """An enabled policy, as it stood when it was read."""

    scopes: frozenset[str]
    high_risk: bool


def decide(caller: Caller, rule: Rule | None) -> Rule:
    """Return the rule that lets this caller in, or raise `Refusal`."""
    if rule is None or not rule.scopes:
        raise Refusal("unknown_tool")
    if missing := rule.scopes - caller.scopes:
        raise Refusal("insufficient_scope", f"The token lacks {' '.join(sorted(missing))}.")
    return rule
