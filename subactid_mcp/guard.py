"""The only door to a handler: authenticate, decide, record, and only then run."""

import functools
import logging
from asyncio import CancelledError
from collections.abc import Callable, Mapping
from time import perf_counter
from typing import Any

from subactid_mcp.audit import writer
from subactid_mcp.audit.events import NOBODY, Event, identity, new_event
from subactid_mcp.audit.tally import record_refused_request
from subactid_mcp.policy.decision import decide
from subactid_mcp.policy.store import read_rules
from subactid_mcp.refusals import Refusal
from subactid_mcp.registry.entries import Entry, Result, registry
from subactid_mcp.registry.errors import InvalidArguments, ToolError
from subactid_mcp.tokens.caller import Caller
from subactid_mcp.tokens.verifier import MAX_REMEMBERED_TOKENS, get_verifier

logger = logging.getLogger("subactid_mcp")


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
    """One authentication. Making one checks the token, or records and raises the `Refusal`."""

    def __init__(self, unverified_token: str, route: str) -> None:
        self._verifier = get_verifier()
        self._token = unverified_token
        try:
            if not unverified_token:
                raise Refusal("missing_token")
            self.caller = self._verifier.verify(unverified_token)
            self._always_introspects = bool(self.caller.claims.get("introspect_required"))
            if self._always_introspects:
                self._verifier.introspect(self._token, self.caller)
        except Refusal as refusal:
            raise refuse_request(refusal, route) from None
        self._just_introspected = self._always_introspects
        self._who = _identity_of(self.caller)

    def visible(self, kind: str, name: str | None = None) -> list[Entry]:
        """Return the entries that this caller may use: all of a kind, or the one named."""
        self._verifier.check_unexpired(self.caller)
        entries = []
        for allowed_name, rule in sorted(read_rules(kind, name).items()):
            try:
                decide(self.caller, rule)
            except Refusal:
                continue
            if entry := registry.get(kind, allowed_name):
                entries.append(entry)
        return entries

    def admit(self, kind: str, name: str, arguments: Mapping[str, Any]) -> "Permit":
        """Decide on one call and commit its row. Raise `Refusal` unless it may run."""
        # The transport's introspection counts for the first call only, whatever becomes of it.
        introspected, self._just_introspected = self._just_introspected, False
        try:
            self._verifier.check_unexpired(self.caller)
            if (entry := registry.get(kind, name)) is None:
                raise Refusal("unknown_tool")
            rule = decide(self.caller, read_rules(kind, name).get(name))
            if (rule.high_risk or self._always_introspects) and not introspected:
                self._verifier.introspect(self._token, self.caller)
        except Refusal as refusal:
            self._record(name, "deny", refusal.reason)
            raise
        work = self._bind(entry, arguments)
        return Permit(self._record(name, "allow"), name, self._who, rule.high_risk, work)

    def _bind(self, entry: Entry, arguments: Mapping[str, Any]) -> Callable[[], Result] | Exception:
        try:
            return entry.bind(arguments, self.caller)
        except Exception as error:
            return error

    def _record(self, name: str, decision: str, reason: str = "") -> int:
        return writer.record_decision(
            new_event("tool.call", self._who, tool=name, decision=decision, reason=reason)
        )


class Permit:
    """An allowed call whose row is committed. Only `Session.admit` makes one."""

    def __init__(
        self,
        event_id: int,
        name: str,
        who: dict[str, Any],
        high_risk: bool,
        work: Callable[[], Result] | Exception,
    ) -> None:
        self.event_id = event_id
        self._name = name
        self._who = who
        self._high_risk = high_risk
        self._work = work

    def run(self) -> Result:
        """Run the handler. Any failure is a `ToolError` whose text the agent may see."""
        started = perf_counter()
        try:
            if isinstance(self._work, Exception):
                raise self._work
            result = self._work()
        except ToolError as error:
            invalid = isinstance(error, InvalidArguments)
            self._record_end("invalid_arguments" if invalid else "tool_error", started)
            raise
        # One tool's sys.exit() must not end an ASGI server.
        except (Exception, SystemExit, CancelledError) as error:
            self._record_end("failed", started, exception=type(error).__name__)
            logger.exception("%s failed (audit id %s).", self._name, self.event_id)
            raise ToolError(f"{self._name} failed. Audit id: {self.event_id}.") from None
        if self._high_risk:
            self._record_end("ok", started)
        return result

    def _record_end(self, outcome: str, started: float, **more: str) -> None:
        duration_ms = round((perf_counter() - started) * 1000)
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
