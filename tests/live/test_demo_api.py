"""The demo's viewset gives two users the same answers as a tool and as a REST route."""

import json
from contextlib import ExitStack

import pytest
import requests

from tests.live.harness import PATIENCE, demo_site, sign_in

PASSWORD = "only-for-this-test"
SCOPE = "jira:read jira:write jira:close jira:comment"
ACTIONS = {
    "list": ("GET", ""),
    "retrieve": ("GET", "{key}/"),
    "create": ("POST", ""),
    "update": ("PUT", "{key}/"),
    "destroy": ("DELETE", "{key}/"),
    "reopen": ("POST", "{key}/reopen/"),
}
TOOLS = [*(f"issues_{action}" for action in ACTIONS), "search", "comment", "close"]
SET_UP = f"""
from django.contrib.auth.models import User
from project.tracker.models import Issue
from subactid_mcp.testing import allow

Issue.objects.create(key="SHARED", title="Shared")
for name in ("one", "two"):
    # Staff, so that they can get a session from the admin's form.
    user = User.objects.create_user(name, password={PASSWORD!r}, is_staff=True)
    Issue.objects.create(key=name, title="Private", owner=user, is_open=False)
for name in {TOOLS!r}:
    allow(name, "jira:read")
"""


@pytest.fixture(scope="module")
def sites(tmp_path_factory, live_plane):
    """A site for each way in, with the same rows, so that writes can be compared too."""
    with ExitStack() as stack:
        started = {}
        for way in ("tool", "session", "token"):
            directory = tmp_path_factory.mktemp(way)
            site = stack.enter_context(
                demo_site(directory, live_plane, SUBACTID_USER_FIELD="username")
            )
            site.manage("shell", "-c", SET_UP)
            started[way] = site, stack.enter_context(site.serve("gunicorn"))
        yield started


def bearer(plane, user, scope=SCOPE):
    return {"Authorization": f"Bearer {plane.mint(sub=user, scope=scope)}"}


def call(server, headers, name, arguments):
    params = {"name": name, "arguments": arguments}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    answer = requests.post(server.mcp_url, json=message, headers=headers, timeout=PATIENCE)
    return answer.json()["result"]


def by_tool(server, headers, action, arguments):
    """Return "ok" or a refusal's status, and the data."""
    result = call(server, headers, f"issues_{action}", arguments)
    if result.get("isError"):
        status, _, body = result["content"][0]["text"].partition(": ")
        return int(status[:3]), json.loads(body)
    data = result["structuredContent"]
    return "ok", data.get("result", data)


def by_route(server, client, action, arguments):
    method, path = ACTIONS[action]
    url = f"{server.url}/api/issues/{path.format(**arguments)}"
    data = {"params" if method == "GET" else "json": arguments}
    response = client.request(method, url, **data, timeout=PATIENCE)
    body = response.json() if response.content else None
    return "ok" if response.ok else response.status_code, body


def steps(me, other):
    """Each action's arguments, and its status or the keys of its rows."""
    new = f"{me}-new"
    return [
        ("list", {}, ["SHARED", me]),
        ("list", {"search": "private"}, [me]),
        ("retrieve", {"key": me}, [me]),
        ("retrieve", {"key": other}, 404),
        ("create", {"key": new, "title": "New"}, [new]),
        ("create", {"key": new, "title": "Again"}, 400),
        ("list", {}, ["SHARED", me, new]),
        ("update", {"key": me, "title": "Private, renamed"}, [me]),
        ("update", {"key": me, "title": ""}, 400),
        ("update", {"key": other, "title": "Taken"}, 404),
        ("reopen", {"key": me}, [me]),
        ("reopen", {"key": me}, 409),
        ("reopen", {"key": other}, 404),
        ("destroy", {"key": other}, 404),
        ("destroy", {"key": "SHARED"}, 403),
        ("destroy", {"key": new}, []),
        ("retrieve", {"key": new}, 404),
    ]


def test_tool_and_route_give_each_user_the_same_rows_and_refusals(sites, live_plane):
    servers = {way: server for way, (_, server) in sites.items()}
    for me, other in [("one", "two"), ("two", "one")]:
        headers = bearer(live_plane, me)
        person = sign_in(servers["session"].url, me, PASSWORD)
        person.headers["X-CSRFToken"] = person.cookies["csrftoken"]
        agent = requests.Session()
        agent.headers.update(headers)
        for action, arguments, expected in steps(me, other):
            step = (me, action, arguments)
            status, data = answer = by_tool(servers["tool"], headers, action, arguments)
            assert by_route(servers["session"], person, action, arguments) == answer, step
            assert by_route(servers["token"], agent, action, arguments) == answer, step
            rows = data.get("results", [data]) if data else []
            assert ([row["key"] for row in rows] if status == "ok" else status) == expected, step

    for site, _ in sites.values():
        rows = site.rows("tracker.Issue")
        assert [(row["key"], row["title"], row["is_open"], row["owner"]) for row in rows] == [
            ("SHARED", "Shared", True, None),
            ("one", "Private, renamed", True, 1),
            ("two", "Private, renamed", True, 2),
        ]


def test_the_other_tools_keep_to_the_same_ownership(sites, live_plane):
    _, server = sites["tool"]
    headers = bearer(live_plane, "one")
    found = call(server, headers, "search", {"query": ""})["structuredContent"]["result"]
    assert [row["key"] for row in found] == ["SHARED", "one"]
    assert not call(server, headers, "comment", {"issue": "one", "body": "Mine."}).get("isError")
    for name, arguments in [("comment", {"body": "Not mine."}), ("close", {})]:
        result = call(server, headers, name, {"issue": "two", **arguments})
        assert "There is no issue two" in result["content"][0]["text"]


def test_the_route_refuses_strangers_and_missing_scopes(sites, live_plane):
    url = f"{sites['token'][1].url}/api/issues/one/"
    callers = [{}, bearer(live_plane, "nobody"), bearer(live_plane, "one", "jira:read")]
    answers = [requests.delete(url, headers=each, timeout=PATIENCE) for each in callers]
    assert [answer.status_code for answer in answers] == [401, 403, 403]
    assert "unknown_user" in answers[1].text
    assert "insufficient_scope" in answers[2].text


def test_with_nobody_mapped_a_matching_username_gives_no_rights(tmp_path, live_plane):
    with demo_site(tmp_path, live_plane) as site:
        site.manage("shell", "-c", SET_UP)
        with site.serve("gunicorn") as server:
            headers = bearer(live_plane, "one")
            found = call(server, headers, "search", {"query": ""})["structuredContent"]["result"]
            assert [row["key"] for row in found] == ["SHARED"]
            url, new = f"{server.url}/api/issues/", {"key": "NEW", "title": "New"}
            answer = requests.post(url, json=new, headers=headers, timeout=PATIENCE)
            assert answer.status_code == 403
