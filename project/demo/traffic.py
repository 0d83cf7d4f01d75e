"""Other agents at work, so that the admin has something to show. Every call is a real one."""

import http.client
import json
import random
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from django.conf import settings
from django.test import override_settings

from project.demo.humans import HUMANS
from subactid_mcp.testing import ControlPlane
from subactid_mcp.testing.client import Result

_TASKS = 24
_READ, _WRITE = "jira:read", "jira:read jira:comment"
_QUERIES = ("login", "export", "password", "mobile", "slow", "timeout")
_COMMENTS = ("Still happens on the latest build.", "The logs show a timeout.", "Needs an owner.")


class _Call(NamedTuple):
    token: str
    tool: str
    arguments: dict[str, str]
    expected: str


def fill_log(url: str, plane: ControlPlane) -> bool:
    """Make the calls, print a summary, and return whether each ended as it should."""
    outcomes: Counter[str] = Counter()
    surprises = set()
    # The rows are written as ever. Their lines would bury the tour.
    quiet = override_settings(SUBACTID_MCP={**settings.SUBACTID_MCP, "LOG": lambda line: None})
    with quiet:
        for call in _calls(plane):
            outcomes[outcome := _send(url, call)] += 1
            if outcome != call.expected:
                surprises.add(f"{call.tool}: expected {call.expected!r}, got {outcome!r}")
    print(f"\nTo fill the audit log, other agents made {outcomes.total()} calls:")
    print("   " + ", ".join(f"{count} {name}" for name, count in outcomes.most_common()))
    for surprise in sorted(surprises):
        print(f"   FAILED: {surprise}")
    return not surprises


def _calls(plane: ControlPlane) -> Iterator[_Call]:
    dice = random.Random(0)  # noqa: S311
    agents = {
        "agent:jira-triage": _WRITE,
        "agent:support-desk": _WRITE,
        "agent:release-notes": _READ,
        "agent:backlog-cleanup": f"{_WRITE} jira:close",
    }
    for number in range(_TASKS):
        (human,) = dice.choices(HUMANS, weights=range(len(HUMANS), 0, -1))
        (agent,) = dice.choices(list(agents), weights=(4, 3, 2, 2))
        who: dict[str, Any] = {"sub": human, "agent": agent, "scope": agents[agent]}
        token = plane.mint(**who)
        issue = {"issue": f"PROJ-{dice.randint(1, 3)}"}
        comment = {**issue, "body": dice.choice(_COMMENTS)}

        for _ in range(dice.randint(3, 9)):
            yield _Call(token, "search", {"query": dice.choice(_QUERIES)}, "allowed")
        only_reads = agents[agent] == _READ
        yield _Call(token, "comment", comment, "insufficient_scope" if only_reads else "allowed")
        if agent == "agent:backlog-cleanup":
            yield _Call(token, "close", issue, "unknown_tool")
        elif not only_reads and number % 3 == 0:
            yield _Call(token, "comment", {**comment, "issue": "PROJ-404"}, "failed")
        elif not only_reads and number % 3 == 1:
            yield _Call(token, "assign", issue, "unknown_tool")
        if not only_reads and number % 8 == 7:
            plane.revoke(token)
            yield _Call(token, "comment", comment, "not_active")
        if number % 8 == 2:
            yield _Call(plane.mint(**who, ttl=-600), "search", {"query": "login"}, "expired")
        if number % 12 == 5:
            stray = plane.mint(**who, aud="https://wiki.internal")
            yield _Call(stray, "search", {"query": "login"}, "wrong_audience")


def _send(url: str, call: _Call) -> str:
    """Return "allowed", "failed", or the reason for a refusal."""
    params = {"name": call.tool, "arguments": call.arguments}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    headers = {"Authorization": f"Bearer {call.token}", "Content-Type": "application/json"}
    parts = urlsplit(url)
    # A connection each: on a kept one, the development server's answers stall for 40 ms.
    with closing(http.client.HTTPConnection(parts.netloc, timeout=30)) as connection:
        connection.request("POST", parts.path, json.dumps(message), headers)
        response = connection.getresponse()
        answer = Result(response.status, json.load(response), response)
    return answer.reason or ("failed" if answer.is_error else "allowed")
