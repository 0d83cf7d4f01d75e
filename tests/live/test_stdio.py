"""`mcp_stdio` as a child process."""

import asyncio
import json
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
from mcp import Client, StdioServerParameters
from mcp_types import INTERNAL_ERROR, INVALID_REQUEST, PARSE_ERROR, PromptReference

from tests.live.harness import PATIENCE, ROOT
from tests.live.python1.client import use_features
from tests.live.workshop.support import ERAS, EXPECTED, SCOPE, call_message

COMMAND = [sys.executable, "manage.py", "mcp_stdio"]
WHOAMI = call_message("whoami")
SKEW = 60  # The default allowance for clocks that differ.


def request(method):
    return {"jsonrpc": "2.0", "id": 1, "method": method}


def text(reply):
    return reply["result"]["content"][0]["text"]


def feed(site, messages, **env):
    lines = [each if isinstance(each, bytes) else json.dumps(each).encode() for each in messages]
    options = {"cwd": ROOT, "env": site.env | env, "capture_output": True, "timeout": PATIENCE}
    done = subprocess.run(COMMAND, input=b"\r\n".join(lines), **options)
    return done, [json.loads(line) for line in done.stdout.splitlines()]


@contextmanager
def conversation(site, *options):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*COMMAND, *options], cwd=ROOT, env=site.env, **pipes) as child:

        def ask(message):
            print(json.dumps(message), file=child.stdin, flush=True)
            return json.loads(child.stdout.readline())

        yield ask
    assert child.returncode == 0


@pytest.mark.parametrize(("mode", "version"), ERAS)
def test_official_client(workshop, live_plane, mode, version):
    env = workshop.env | {"SUBACTID_TOKEN": live_plane.mint(scope=SCOPE)}
    server = StdioServerParameters(command=COMMAND[0], args=COMMAND[1:], env=env, cwd=ROOT)

    async def converse():
        async with Client(server, mode=mode) as client:
            return client.protocol_version, await use_features(client, PromptReference)

    assert asyncio.run(converse()) == (version, EXPECTED)


def test_without_a_token_it_stops_at_start(workshop):
    done, replies = feed(workshop, [WHOAMI])
    assert (done.returncode, replies) == (1, [])
    assert b"(missing_token) Put a task token in SUBACTID_TOKEN" in done.stderr


def test_the_token_file_is_read_again_and_expiry_is_checked(workshop, live_plane, tmp_path):
    file = tmp_path / "token"
    file.write_text(live_plane.mint(scope=SCOPE, sub="first"))
    with conversation(workshop, f"--token-file={file}") as ask:
        assert text(ask(WHOAMI)) == "first"
        file.write_bytes(f"\ufeff{live_plane.mint(scope=SCOPE, sub='second')}\r\n".encode())
        assert text(ask(WHOAMI)) == "second"
        for content, reason in [(b"junk", "malformed_token"), (b"\xff\xfe", "missing_token")]:
            file.write_bytes(content)
            assert ask(WHOAMI)["error"]["data"]["reason"] == reason
        file.unlink()
        assert ask(WHOAMI)["error"]["data"]["reason"] == "missing_token"

        ends = int(time.time()) + 3
        file.write_text(live_plane.mint(scope=SCOPE, sub="third", exp=ends - SKEW))
        assert text(ask(WHOAMI)) == "third"
        time.sleep(ends + 0.1 - time.time())
        assert ask(WHOAMI)["result"]["_meta"]["subactid/reason"] == "expired"
        assert ask(request("tools/list"))["error"]["data"]["reason"] == "expired"


def test_introspection_counts(workshop, live_plane, tmp_path):
    file = tmp_path / "token"
    risky = call_message("gated", {"key": "STDIO-1", "gate": str(file), "chatty": False})
    file.write_text(live_plane.mint(scope=SCOPE))

    def cost(message):
        before = live_plane.requests["introspection"]
        assert "result" in ask(message)
        return live_plane.requests["introspection"] - before

    messages = [request("ping"), request("tools/list"), WHOAMI, WHOAMI, risky]
    with conversation(workshop, f"--token-file={file}") as ask:
        assert list(map(cost, messages)) == [0, 0, 0, 0, 1]
        token = live_plane.mint(scope=SCOPE, task_id="task_stdio", introspect_required=True)
        file.write_text(token)
        risky["params"]["arguments"]["key"] = "STDIO-2"
        assert list(map(cost, messages)) == [0, 1, 1, 1, 1]
        live_plane.revoke(token)
        assert ask(WHOAMI)["result"]["_meta"]["subactid/reason"] == "not_active"


def test_stdout_carries_only_the_protocol(workshop, live_plane):
    # The padding is more than the server reads ahead, so a child could take the last message.
    messages = [call_message("noisy"), b" " * 20_000, WHOAMI]
    env = {"SUBACTID_TOKEN": live_plane.mint(scope=SCOPE, sub="me"), "WORKSHOP_NOISE": "1"}
    done, replies = feed(workshop, messages, PYTHONUNBUFFERED="", **env)
    assert list(map(text, replies)) == ["Quiet.", "me"]
    for noise in (b"at import", b"from print", b"from fd 1", b"from a child 0"):
        assert b"noise " + noise in done.stderr


def test_bad_lines_and_faults_do_not_end_the_loop(workshop, live_plane):
    codes = {
        b"{": PARSE_ERROR,
        b"\xff": PARSE_ERROR,
        b"[" * 100_000: PARSE_ERROR,
        b"7": INVALID_REQUEST,
        b"[]": INVALID_REQUEST,
        b"x" * 20_000_000: INVALID_REQUEST,
    }
    messages = [*codes, b"", call_message("break_listing"), request("prompts/list"), WHOAMI]
    done, replies = feed(workshop, messages, SUBACTID_TOKEN=live_plane.mint(scope=SCOPE, sub="me"))
    *bad, _, fault, last = replies
    assert [reply["error"]["code"] for reply in bad] == list(codes.values())
    assert "MAX_BODY_BYTES" in bad[-1]["error"]["message"]
    assert (fault["id"], fault["error"]["code"]) == (1, INTERNAL_ERROR)
    assert b"ZeroDivisionError" in done.stderr
    assert b"ZeroDivisionError" not in done.stdout
    assert (text(last), done.returncode) == ("me", 0)


def test_a_client_that_leaves_cancels_its_call(workshop, live_plane, tmp_path):
    env = workshop.env | {"SUBACTID_TOKEN": live_plane.mint(scope=SCOPE)}
    arguments = {"key": "STDIO-3", "gate": str(tmp_path / "gate"), "chatty": True}
    message = call_message("gated", arguments, _meta={"progressToken": 1})
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(COMMAND, cwd=ROOT, env=env, text=True, **pipes) as child:
        print(json.dumps(message), file=child.stdin, flush=True)
        assert json.loads(child.stdout.readline())["method"] == "notifications/progress"
        child.stdout.close()
        log = child.stderr.read()
    assert "Traceback" not in log
    assert json.loads(log.splitlines()[-1])["reason"] == "cancelled"
    assert child.returncode == 0
