"""Whatever is posted, the answer is JSON-RPC, and only what is allowed and recorded runs."""

import json
from collections import Counter
from typing import Annotated

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from subactid_mcp import Dialog, Progress, prompt, resource, tool
from subactid_mcp.models import AuditEvent, ToolPolicy
from subactid_mcp.protocol.methods import METHODS
from subactid_mcp.testing import allow
from tests.properties.support import edited, examples, mangled, values
from tests.support import META, MODERN, VERSION_KEY, message, post

NAMES = ["open", "scoped", "off", "unlisted"]
VERSIONS = [MODERN, "2025-11-25", "2025-06-18", "2025-03-26"]
NEAR_MISSES = st.sampled_from(
    [*NAMES, *(f"{name}://a" for name in NAMES), *METHODS, *VERSIONS, "open://%ff", "open://%00"]
)
HEADER_VALUES = NEAR_MISSES | st.sampled_from(["", "=?base64?/w==?=", "=?base64?!?=", "\xff\x00"])
YES = {"sure": {"action": "accept", "content": {"sure": True}}}
CLIENT = {"name": "client", "version": "1"}


class Sure(BaseModel):
    sure: bool


def requests_for(name):
    """One valid request, or more, for each method."""
    arguments, uri = {"key": "a"}, f"{name}://a"
    completing = {"argument": {"name": "key", "value": "a"}, "context": {"arguments": arguments}}
    asking = {"name": name, "arguments": {"key": "ask"}}
    return [
        ("tools/call", {"name": name, "arguments": {**arguments, "count": 1}}),
        ("tools/call", {"name": name, "arguments": arguments, "_meta": {"progressToken": 1}}),
        ("tools/call", asking),
        ("tools/call", {**asking, "requestState": "$state", "inputResponses": YES}),
        ("prompts/get", {"name": name, "arguments": arguments}),
        ("resources/read", {"uri": uri}),
        ("completion/complete", {"ref": {"type": "ref/prompt", "name": name}, **completing}),
        (
            "completion/complete",
            {"ref": {"type": "ref/resource", "uri": f"{name}://{{key}}"}, **completing},
        ),
    ]


OTHERS = [
    ("initialize", {"protocolVersion": VERSIONS[1], "capabilities": {}, "clientInfo": CLIENT}),
    *((method, {"cursor": "YQ=="}) for method in METHODS if method.endswith("/list")),
    *((f"resources/{verb}", {"uri": "open://a"}) for verb in ("subscribe", "unsubscribe")),
    *(("logging/setLevel", {"level": "info"}), ("ping", {}), ("server/discover", {})),
]
REFUSED = [request for name in NAMES[1:] for request in requests_for(name)]
requests = st.one_of(*map(st.sampled_from, (requests_for("open"), REFUSED, OTHERS)))


def envelope(method, params, version):
    headers = {"MCP-Protocol-Version": version, "Accept": "application/json, text/event-stream"}
    if version == MODERN:
        meta = {
            **META,
            "io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}},
            "io.modelcontextprotocol/logLevel": "info",
        }
        params = {**params, "_meta": {**meta, **params.get("_meta", {})}}
        headers["Mcp-Method"] = method
        headers["Mcp-Name"] = params.get("name", params.get("uri", ""))
        headers["Mcp-Param-Key"] = params.get("arguments", {}).get("key", "")
    return message(method, params), headers


def register(name, ran):
    def note(event, entry):
        ran.append(
            (event, entry, AuditEvent.objects.values_list("event", "tool", "decision").latest("id"))
        )

    def completer(entry):
        def complete(value: str, arguments: dict[str, str]):
            note("completion.complete", entry)
            return [value]

        return {"key": complete}

    @tool(name=name)
    def run(
        key: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Key"})],
        dialog: Dialog,
        progress: Progress,
        count: int = 0,
    ) -> str:
        note("tool.call", name)
        progress.report(1)
        return str(dialog.ask("Sure?", Sure, key="sure")) if key == "ask" else key

    @prompt(name=name, complete=completer(name))
    def word(key: str):
        note("prompt.get", name)
        return key

    @resource(uri := f"{name}://{{key}}", complete=completer(uri))
    def read(key: str):
        note("resource.read", uri)
        return key

    if name != "unlisted":
        for kind, entry in (("tool", name), ("prompt", name), ("resource", uri)):
            allow(entry, "read", *(["write"] if name == "scoped" else []), kind=kind)


def refuse_constant(name):
    raise AssertionError(f"{name} is not JSON")


def answers(response):
    if response.streaming:
        lines = b"".join(response.streaming_content).split(b"\n")
        texts = [line[5:] for line in lines if line.startswith(b"data:")]
    else:
        assert response["Content-Type"] == "application/json"
        assert (response.status_code == 202) == (not response.content)
        texts = [response.content] if response.content else []
    bodies = [json.loads(text.decode(), parse_constant=refuse_constant) for text in texts]
    return [each for body in bodies for each in (body if isinstance(body, list) else [body])]


@pytest.fixture
def check(plane):
    ran, token = [], plane.mint(scope="read", ttl=3600)
    for name in NAMES:
        register(name, ran)
    ToolPolicy.objects.filter(name__startswith="off").update(enabled=False)
    asking, headers = envelope(*requests_for("open")[2], MODERN)
    state = answers(post(token, asking, **headers))[-1]["result"]["requestState"]

    def check(body, headers):
        ran.clear()
        last = AuditEvent.objects.latest("id").id
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        response = post(token, content.replace(b"$state", state.encode()), **headers)
        assert response.status_code in (200, 202, 400, 404)
        for answer in answers(response):
            assert answer["jsonrpc"] == "2.0"
            assert len(answer.keys() & {"result", "error", "method"}) == 1
        rows = AuditEvent.objects.filter(id__gt=last)
        assert not rows.filter(reason="failed").exists()
        for event, entry, newest_row in ran:
            assert entry in ("open", "open://{key}")
            assert newest_row == (event, entry, "allow")
        allowed = Counter(rows.filter(decision="allow").values_list("event", "tool"))
        assert Counter(run[:2] for run in ran) <= allowed
        return len(ran)

    return check


def test_the_unedited_requests_cover_every_method_and_run_what_is_allowed(check):
    assert {method for method, _ in requests_for("open") + OTHERS} == METHODS.keys()
    for version in (MODERN, VERSIONS[1]):
        assert {check(*envelope(*each, version)) for each in requests_for("open")} == {1}
        assert {check(*envelope(*each, version)) for each in REFUSED + OTHERS} == {0}


@pytest.mark.parametrize("versions", [VERSIONS[:1], VERSIONS[1:]], ids=["modern", "legacy"])
@examples(200)
@given(data=st.data())
def test_edited_messages(check, versions, data):
    body, headers = envelope(*data.draw(requests), data.draw(st.sampled_from(versions)))
    extra = ["_meta", "arguments", "requestState", "inputResponses", "cursor", "task"]
    body["params"] = data.draw(edited(body["params"], values | NEAR_MISSES, extra))
    check(data.draw(st.just(body) | edited(body, values | NEAR_MISSES, ["result"])), headers)


@examples(80)
@given(data=st.data())
def test_edited_headers(check, data):
    body, headers = envelope(*data.draw(requests), data.draw(st.sampled_from(VERSIONS[:2])))
    check(body, data.draw(edited(headers, HEADER_VALUES, ["Mcp-Name", "Mcp-Session-Id"])))


@examples(60)
@given(data=st.data())
def test_batches(check, data):
    batch = [message(*each) for each in data.draw(st.lists(requests, max_size=4))]
    replacements = values | NEAR_MISSES | st.just({VERSION_KEY: MODERN})
    check(data.draw(edited(batch, replacements)), {})


@examples(60)
@given(data=st.data())
def test_mangled_bytes(check, data):
    body, headers = envelope(*data.draw(requests), data.draw(st.sampled_from(VERSIONS[:2])))
    pieces = st.binary(max_size=2) | st.sampled_from([b"e999", b"NaN", b"\\ud800", b"9" * 5000])
    check(data.draw(mangled(json.dumps(body).encode(), pieces)), headers)
