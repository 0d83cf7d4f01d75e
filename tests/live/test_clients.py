"""The official clients against the demo site, under a WSGI and an ASGI server."""

import asyncio
import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from project.demo.tour import connect
from tests.live.harness import PATIENCE, demo_site, require, run
from tests.live.installs import node_project

SCOPE = "jira:read jira:comment jira:close"
CALLS = [
    ("search", {"query": "export"}),
    ("comment", {"issue": "PROJ-1", "body": "Żółć, 日本語, 🙂"}),
    ("comment", {"issue": "PROJ-404", "body": "Lost."}),
    ("close", {"issue": "PROJ-1"}),
]


@pytest.fixture(scope="module")
def site(tmp_path_factory, live_plane):
    with demo_site(tmp_path_factory.mktemp("site"), live_plane) as site:
        site.manage("loaddata", "sample_issues")
        site.manage("mcp_policy", "allow", "search", "--scope=jira:read")
        site.manage("mcp_policy", "allow", "comment", "--scope=jira:comment", "--high-risk")
        yield site


@pytest.fixture(scope="module", params=["gunicorn", "uvicorn"])
def server(request, site):
    with site.serve(request.param) as server:
        yield server
        assert "Traceback" not in server.process.stderr


@pytest.fixture(scope="module")
def typescript_client():
    node, directory = require("node"), node_project("node")
    return lambda **job: json.loads(run(node, "client.js", json.dumps(job), cwd=directory))


def check_answers(tools, results):
    """Judge what a client got for CALLS, in its form on the wire."""
    schemas = {tool["name"]: tool["inputSchema"] for tool in tools}
    assert sorted(schemas) == ["comment", "search"]
    assert sorted(schemas["comment"]["properties"]) == ["body", "issue"]

    found, commented, missing, refused = results
    assert [bool(result.get("isError")) for result in results] == [False, False, True, True]
    match = {"key": "PROJ-2", "title": "CSV export drops the last row", "is_open": True}
    assert found["structuredContent"] == {"result": [match]}
    assert commented["content"][0]["text"] == "Commented on PROJ-1."
    assert "There is no issue PROJ-404" in missing["content"][0]["text"]
    assert refused["_meta"]["subactid/reason"] == "unknown_tool"


def post(server, token, name, arguments, *, chunked=False):
    params = {"name": name, "arguments": arguments}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    # Given an iterator, requests sends chunks and no Content-Length.
    data = iter([body[:20].encode(), body[20:].encode()]) if chunked else body
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    return requests.post(server.mcp_url, data, headers=headers, timeout=PATIENCE)


@pytest.mark.parametrize(("mode", "version"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_python_client_lists_and_calls_tools(server, live_plane, mode, version):
    async def converse():
        async with connect(server.mcp_url, live_plane.mint(scope=SCOPE), mode) as client:
            tools = (await client.list_tools()).tools
            return client.protocol_version, tools, [await client.call_tool(*c) for c in CALLS]

    agreed, tools, results = asyncio.run(converse())
    assert agreed == version
    check_answers(*([each.model_dump(by_alias=True) for each in got] for got in (tools, results)))


def test_typescript_client_lists_and_calls_tools(server, live_plane, typescript_client):
    got = typescript_client(url=server.mcp_url, token=live_plane.mint(scope=SCOPE), calls=CALLS)
    assert got["errors"] == []
    check_answers(got["tools"], got["results"])


def test_chunked_body_is_read(server, live_plane):
    response = post(server, live_plane.mint(scope=SCOPE), *CALLS[0], chunked=True)
    assert "Content-Length" not in response.request.headers
    assert response.status_code == 200
    assert response.json()["result"]["structuredContent"]["result"][0]["key"] == "PROJ-2"


def test_audit_rows_match_the_lines_on_stderr(site, server, live_plane):
    human = str(uuid.uuid4())
    token = live_plane.mint(scope=SCOPE, sub=human, agent="agent:triage")
    for call in CALLS:
        post(server, token, *call)
    live_plane.revoke(token)
    post(server, token, *CALLS[1])
    post(server, live_plane.mint(sub=human, aud="https://elsewhere.example"), *CALLS[0])

    lines = [line for line in server.audit_lines() if line.get("sub") == human]
    decisions = [line for line in lines if line["event"] != "tool.result"]
    assert [(line.get("tool"), line["decision"], line.get("reason")) for line in decisions] == [
        ("search", "allow", None),
        ("comment", "allow", None),
        ("comment", "allow", None),
        ("close", "deny", "unknown_tool"),
        ("comment", "deny", "not_active"),
        (None, "deny", "wrong_audience"),
    ]
    keys = ["event", "at", "tool", "route", "decision", "reason", "act", "depth", "task_id", "jti"]

    def summary(event):
        # dumpdata leaves out a fraction of a second that is zero.
        event = event | {"at": event["at"].replace(".000Z", "Z")}
        return {key: event.get(key) or None for key in keys}

    rows = [row for row in site.audit_rows() if row["sub"] == human]
    assert [summary(row) for row in rows] == [summary(line) for line in lines]
    assert token not in server.process.stderr + server.process.stdout

    written = [row for row in site.rows("tracker.Comment") if row["author"] == human]
    assert [(row["agent"], row["body"]) for row in written] == [
        ("agent:triage", CALLS[1][1]["body"])
    ]


def test_concurrent_writes_all_succeed(server, live_plane):
    """More callers than the pool has connections, and none finds SQLite locked."""
    token = live_plane.mint(scope=SCOPE)
    with ThreadPoolExecutor(16) as callers:
        responses = list(callers.map(lambda _: post(server, token, *CALLS[1]), range(48)))
    assert {response.status_code for response in responses} == {200}
    texts = {response.json()["result"]["content"][0]["text"] for response in responses}
    assert texts == {"Commented on PROJ-1."}
