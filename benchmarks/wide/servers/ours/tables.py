import json

from django.contrib.auth.models import User
from django.db import transaction

from benchmarks.wide import handlers, samples
from benchmarks.wide.servers.ours.models import Ticket
from benchmarks.wide.servers.ours.users import USERNAME
from benchmarks.workload import SCOPE, TOOL
from subactid_mcp.models import AuditEvent
from subactid_mcp.policy.changes import allow
from subactid_mcp.policy.decision import Rate
from subactid_mcp.registry import registry

_CONTROLS = {
    "search_high_risk": {"high_risk": True},
    "search_limited": {"rate": Rate(1000, "minute")},
    "search_once": {"rate": Rate(1, "day")},
}


@transaction.atomic
def allow_tool() -> None:
    # By name too, since a protected server's tools are not in the registry.
    allow(TOOL, [SCOPE], by="bench")
    for kind in ("tool", "resource", "prompt"):
        for entry in registry.entries(kind):
            allow(entry.name, [SCOPE], kind=kind, by="bench", **_CONTROLS.get(entry.name, {}))
    User.objects.create(username=USERNAME)
    Ticket.objects.bulk_create(Ticket(**samples.ticket(n + 1)) for n in range(handlers.TICKETS))


def count_rows() -> str:
    rows = AuditEvent.objects.exclude(event="tool.result")
    counts = {decision: rows.filter(decision=decision).count() for decision in ("allow", "deny")}
    return json.dumps({**counts, "result": AuditEvent.objects.filter(event="tool.result").count()})
