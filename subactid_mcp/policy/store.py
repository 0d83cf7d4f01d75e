"""Reads the allowlist: one query, on every use, so that any committed change binds at once."""

import functools
import logging
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from django.db import Error
from django.db.models import QuerySet

from subactid_mcp.database import Select
from subactid_mcp.policy.decision import Rule
from subactid_mcp.policy.models import RequiredScope
from subactid_mcp.refusals import Refusal

logger = logging.getLogger("subactid_mcp")


def _of_kind(kind: str) -> QuerySet[RequiredScope, Any]:
    return RequiredScope.objects.filter(policy__kind=kind, policy__enabled=True).values_list(
        "policy__name", "policy__high_risk", "scope__name"
    )


_ALL = Select(_of_kind, "kind")
_ONE = Select(lambda kind, name: _of_kind(kind).filter(policy__name=name), "kind", "name")


def read_rules(kind: str, name: str | None = None) -> Mapping[str, Rule]:
    """Return the enabled policies of a kind by name: all of them, or the one named."""
    try:
        rows = _ALL.fetch(kind=kind) if name is None else _ONE.fetch(kind=kind, name=name)
    except Error as error:
        logger.error("The allowlist could not be read: %s", error)
        raise Refusal("policy_unavailable") from error
    return _as_rules(tuple(rows))


@functools.lru_cache(256)
def _as_rules(rows: tuple[tuple[Any, ...], ...]) -> Mapping[str, Rule]:
    """Keyed on the rows that were just read, so it can never be stale."""
    scopes: defaultdict[tuple[str, bool], list[str]] = defaultdict(list)
    for policy_name, high_risk, scope in rows:
        scopes[policy_name, bool(high_risk)].append(scope)
    return {key[0]: Rule(frozenset(names), key[1]) for key, names in scopes.items()}
