"""Counts of recent decisions, at a cost that does not grow with the log."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from subactid_mcp.audit.events import KIND_OF_EVENT
from subactid_mcp.audit.models import AuditEvent

MAX_EVENTS = 20_000

#: How many calls got each decision.
Split = Counter[str]


def _splits() -> defaultdict[tuple[str, ...], Split]:
    return defaultdict(Counter)


@dataclass
class Summary:
    buckets: list[Split]
    tools: defaultdict[tuple[str, ...], Split] = field(default_factory=_splits)
    agents: defaultdict[tuple[str, ...], Split] = field(default_factory=_splits)
    reasons: defaultdict[tuple[str, ...], Split] = field(default_factory=_splits)
    unlisted: Counter[tuple[str, str]] = field(default_factory=Counter)
    #: The time of the oldest event read, if the range holds more than were read.
    cut_at: datetime | None = None


def summarise(since: datetime, step: timedelta, steps: int) -> Summary:
    """Count the newest `MAX_EVENTS` of a range. `tools` is keyed on event and name."""
    rows = list(
        AuditEvent.objects.filter(at__gte=since, at__lt=since + step * steps)
        .order_by("-at")
        .values_list("at", "event", "decision", "count", "tool", "act", "reason")[: MAX_EVENTS + 1]
    )
    summary = Summary([Counter() for _ in range(steps)])
    if len(rows) > MAX_EVENTS:
        rows.pop()
        summary.cut_at = rows[-1][0]
    for at, event, decision, count, tool, agent, reason in rows:
        if not decision:
            continue
        summary.buckets[(at - since) // step][decision] += count
        if tool:
            summary.tools[event, tool][decision] += count
        if agent:
            summary.agents[(agent,)][decision] += count
        if reason:
            summary.reasons[(reason,)][decision] += count
        if reason == "unknown_tool" and event in KIND_OF_EVENT:
            summary.unlisted[event, tool] += count
    return summary
