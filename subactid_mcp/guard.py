"""The only door to a handler: authenticate, decide, record, and only then run."""

import contextlib
import functools
import logging
from asyncio import CancelledError
from collections.abc import Iterable, Mapping
from time import perf_counter
from typing import Any, TypeVar

from subactid_mcp.audit import writer
from subactid_mcp.audit.events import (
    CALL_EVENTS,
    COMPLETION_EVENT,
    NOBODY,
    Event,
    identity,
    new_event,
)
from subactid_mcp.audit.tally import record_refused_request
from subactid_mcp.policy.decision import decide
from subactid_mcp.policy.store import read_rules
from subactid_mcp.refusals import Refusal
from subactid_mcp.registry.entries import Bound, Entry, Helpers, Missing, Result
from subactid_mcp.registry.errors import HandlerFailed, Interruption, ToolError
from subactid_mcp.tokens.caller import Caller
from subactid_mcp.tokens.verifier import MAX_REMEMBERED_TOKENS, get_verifier

logger = logging.getLogger("subactid_mcp")

E = TypeVar("E", bound=Entry)


@functools.lru_cache(MAX_REMEMBERED_TOKENS)
def _identity_of(caller: Caller) -> Event:
    return identity(caller.claims)


def refuse_request(refusal: Refusal, route: str) -> Refusal:
    """Record a refusal at the transport, and return it for raising."""
    who = identity(refusal.claims) if refusal.claims else NOBODY
    record_refused_request(
        new_event("request", who, route=route, decision="deny", reason=refusal.reason)
    )
    return refusal


class Session:
    """One authentication. Making one checks the token, or records and raises the `Refusal`.

    A `long_lived` one is not introspected now, since the answer would be old by its first use.
    """

    def __init__(self, unverified_token: str, route: str, *, long_lived: bool = False) -> None:
        self._verifier = get_verifier()
        self._token = unverified_token
        try:
            if not unverified_token:
                raise Refusal("missing_token")
            self.caller = self._verifier.verify(unverified_token)
            self._always_introspects = bool(self.caller.claims.get("introspect_required"))
            self._just_introspected = self._always_introspects and not long_lived
            if self._just_introspected:
                self._verifier.introspect(self._token, self.caller)
        except Refusal as refusal:
            raise refuse_request(refusal, route) from None
        self._route, self._long_lived = route, long_lived
        self._who = _identity_of(self.caller)

    def visible(self, kind: str, entries: Iterable[E]) -> list[E]:
        """Return those of the entries that this caller may use."""
        try:
            self._verifier.verify(self._token)
            if self._always_introspects and self._long_lived:
                self._verifier.introspect(self._token, self.caller)
        except Refusal as refusal:
            raise refuse_request(refusal, self._route) from None
        rules = read_rules(kind)
        usable = []
        for entry in entries:
            with contextlib.suppress(Refusal):
                decide(self.caller, rules.get(entry.name))
                usable.append(entry)
        return usable

    def admit(
        self,
        entry: Entry | Missing,
        arguments: Mapping[str, Any],
        helpers: Helpers,
        *,
        completing: bool = False,
    ) -> "Permit":
        """Decide on one call and commit its row. Raise `Refusal` unless it may run."""
        event = new_event(
            COMPLETION_EVENT if completing else CALL_EVENTS[entry.kind], self._who, tool=entry.name
        )
        # The transport's introspection counts for the first call only, whatever becomes of it.
        introspected, self._just_introspected = self._just_introspected, False
        try:
            self._verifier.verify(self._token)  # It may have expired since the session began.
            if isinstance(entry, Missing):
                raise Refusal("unknown_tool")
            rule = decide(self.caller, read_rules(entry.kind, entry.name).get(entry.name))
            if (rule.high_risk or self._always_introspects) and not introspected:
                self._verifier.introspect(self._token, self.caller)
        except Refusal as refusal:
            writer.record_decision({**event, "decision": "deny", "reason": refusal.reason})
            raise
        bound = _bind(entry, arguments, self.caller, helpers)
        event_id = writer.record_decision({**event, "decision": "allow"})
        return Permit(event_id, entry.name, self._who, rule.high_risk, bound)


def _bind(
    entry: Entry, arguments: Mapping[str, Any], caller: Caller, helpers: Helpers
) -> Bound | Exception:
    """Invalid arguments are how an allowed call ends, so they wait for its row."""
    try:
        return entry.bind(arguments, caller, helpers)
    except Exception as error:
        return error


class Permit:
    """An allowed call whose row is committed. Only `Session.admit` makes one."""

    def __init__(
        self, event_id: int, name: str, who: Event, high_risk: bool, bound: Bound | Exception
    ) -> None:
        self.event_id = event_id
        self._name = name
        self._who = who
        self._high_risk = high_risk
        self._bound = bound
        self._started = perf_counter()

    def run(self) -> Result:
        """Run the handler. Any failure is a `ToolError` whose text the agent may see."""
        try:
            if isinstance(self._bound, Exception):
                raise self._bound
            result = self._bound.run()
        except (ToolError, Interruption) as ending:
            self.record_end(ending.outcome)
            raise
        # One tool's sys.exit() must not end an ASGI server.
        except (Exception, SystemExit, CancelledError) as error:
            raise self.failed(error) from None
        self.record_end("ok")
        return result

    def failed(self, error: BaseException) -> HandlerFailed:
        """Record an exception, and return what the agent may be told in its place."""
        self.record_end("failed", exception=type(error).__name__)
        logger.error("%s failed (audit id %s).", self._name, self.event_id, exc_info=error)
        return HandlerFailed(f"{self._name} failed. Audit id: {self.event_id}.")

    def record_end(self, outcome: str, **more: str) -> None:
        if outcome == "ok" and not self._high_risk:
            return
        duration_ms = round((perf_counter() - self._started) * 1000)
        writer.record_outcome(
            new_event(
                "tool.result",
                self._who,
                tool=self._name,
                reason="" if outcome == "ok" else outcome,
                parent_id=self.event_id,
                detail={"outcome": outcome, "duration_ms": duration_ms, **more},
            )
        )
