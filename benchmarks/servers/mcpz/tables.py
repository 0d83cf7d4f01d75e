"""django-mcpz with one ORM read of the policy and one ORM insert for each call."""

from collections.abc import Mapping
from typing import Any

from django.urls import path

from benchmarks.servers import peer_guard
from benchmarks.servers.mcpz.models import Event, Policy
from benchmarks.servers.mcpz.server import make_server
from benchmarks.workload import SCOPE, TOOL


def allow_call(claims: Mapping[str, Any]) -> bool:
    try:
        needed = Policy.objects.values_list("scopes", flat=True).get(name=TOOL, enabled=True)
    except Policy.DoesNotExist:
        allowed = False
    else:
        allowed = set(needed.split()) <= set(peer_guard.scopes_of(claims))
    Event.objects.create(**peer_guard.log_call(claims, allowed=allowed))
    return allowed


def allow_tool() -> None:
    Policy.objects.create(name=TOOL, scopes=SCOPE)


def count_rows() -> int:
    return Event.objects.filter(decision="allow").count()


urlpatterns = [path("mcp", make_server(allow_call))]
