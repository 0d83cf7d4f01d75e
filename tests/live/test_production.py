"""docs/production.md, run: two servers on one PostgreSQL, under its roles."""

import json
import os
import secrets

import pytest
import requests
from psycopg.errors import InsufficientPrivilege

from tests.live import recipe
from tests.live.harness import PATIENCE, sign_in
from tests.live.recipe import execute
from tests.live.test_streaming import Agent, events
from tests.live.workshop.support import SCOPE, call_message

pytestmark = pytest.mark.skipif(
    not os.environ.get("DATABASE_URL", "").startswith("postgres"),
    reason="Run it under scripts/with-postgres",
)

EVENTS, SEALS = "subactid_mcp_auditevent", "subactid_mcp_seal"
PASSWORD = secrets.token_urlsafe()
PREPARE = f"""
from django.contrib.auth.models import User
from subactid_mcp.policy.changes import allow
User.objects.create_superuser("admin", password={PASSWORD!r})
for name in ("whoami", "gated"):
    allow(name, [{SCOPE!r}], by="test")
"""


@pytest.fixture(scope="module", params=[False, True], ids=["one database", "own alias"])
def deployed(request, tmp_path_factory, live_plane):
    directory = tmp_path_factory.mktemp("production")
    with recipe.deployment(directory, live_plane, own_alias=request.param) as deployed:
        deployed.server.manage("shell", "-c", PREPARE)
        yield deployed


@pytest.fixture(scope="module")
def servers(deployed):
    with deployed.serve() as first, deployed.serve() as second:
        yield first, second
        for server in (first, second):
            assert "Traceback" not in server.process.stderr
            assert "permission denied" not in server.process.stderr


@pytest.fixture(scope="module")
def admin(servers):
    """Gets a page of the admin, or posts a form to it."""
    session = sign_in(servers[0].url, "admin", PASSWORD)

    def visit(path, **form):
        url = path if "://" in path else f"{servers[0].url}/admin/subactid_mcp/{path}"
        headers = {"X-CSRFToken": session.cookies["csrftoken"]}
        method = "POST" if form else "GET"
        page = session.request(method, url, data=form, headers=headers, timeout=PATIENCE)
        assert (page.status_code, "/login/" in page.url) == (200, False), path
        return page

    return visit


@pytest.fixture
def task():
    return f"task_{secrets.token_hex(4)}"


@pytest.fixture
def call(live_plane, task):
    headers = {"Authorization": f"Bearer {live_plane.mint(scope=SCOPE, task_id=task)}"}

    def call(server, name):
        message = call_message(name)
        answer = requests.post(server.mcp_url, json=message, headers=headers, timeout=PATIENCE)
        return answer.json()["result"].get("_meta", {})

    return call


def reasons(call, servers, name):
    return [call(server, name).get("subactid/reason", "") for server in servers]


def test_servers_share_policy_blocks_limits_and_the_log(deployed, servers, admin, call, task):
    seen = reasons(call, servers, "worker")
    deployed.server.manage("mcp_policy", "allow", "worker", f"--scope={SCOPE}", "--rate=3/hour")
    seen += reasons(call, servers, "worker")
    block = admin("block/now/", target=f"task:{task}").url
    seen += reasons(call, servers, "worker")
    admin(block.replace("/change/", "/delete/"), post="yes")
    seen += reasons(call, servers, "worker")

    assert seen == [*["unknown_tool"] * 2, "", "", "blocked", "blocked", "", "rate_limited"]
    export = deployed.server.manage("mcp_audit", "export", f"--task={task}", "--event=tool.call")
    assert [json.loads(line)["reason"] for line in export.splitlines()] == seen


def test_an_approval_is_asked_on_one_server_and_spent_on_the_other(deployed, servers, admin, call):
    deployed.server.manage("mcp_policy", "allow", "keys", f"--scope={SCOPE}", "--approval")
    link = call(servers[0], "keys")["subactid/approvalUrl"]
    assert link.split("/")[-2] in admin("approval/").text
    admin(link, answer="approve")
    assert reasons(call, servers[::-1], "keys") == ["", "approval_required"]


@pytest.mark.parametrize(
    ("role", "statement"),
    [
        ("server", f"DELETE FROM {EVENTS}"),
        ("server", f"INSERT INTO {SEALS} (number) VALUES (0)"),
        *(
            (role, statement)
            for role in ("server", "sealer")
            for statement in (
                f"UPDATE {EVENTS} SET sub = ''",
                f"TRUNCATE {EVENTS}",
                f"DROP TABLE {EVENTS}",
                f"UPDATE {SEALS} SET mac = ''",
                f"DELETE FROM {SEALS}",
                f"TRUNCATE {SEALS}",
            )
        ),
        ("sealer", "UPDATE subactid_mcp_toolpolicy SET enabled = true"),
    ],
)
def test_a_role_cannot(deployed, role, statement):
    with pytest.raises(InsufficientPrivilege):
        execute(deployed.urls[role], statement)


def test_our_tables_are_only_in_the_database_of_our_alias(deployed):
    default = deployed.owner.env["DATABASE_URL"]
    [(has_them,)] = execute(default, f"SELECT to_regclass('{EVENTS}') IS NOT NULL")
    assert has_them == (default == deployed.urls["owner"])


def test_the_admins_pages(deployed, servers, admin, call, task):
    call(servers[1], "whoami")
    url = deployed.urls["server"]
    [(event,)] = execute(url, f"SELECT max(id) FROM {EVENTS}")
    [(policy,)] = execute(url, "SELECT id FROM subactid_mcp_toolpolicy WHERE name = 'whoami'")
    for path in ("", f"{event}/change/", f"task/?task_id={task}", "export/?format=csv"):
        assert task in admin(f"auditevent/{path}").text
    for path in ("auditevent/overview/", "toolpolicy/", f"toolpolicy/{policy}/change/"):
        assert "whoami" in admin(path).text
    for path in ("toolpolicy/explain/", "toolpolicy/add/", "block/", "block/add/", "scope/"):
        admin(path)

    admin("scope/add/", name="spare")
    spare = "SELECT id FROM subactid_mcp_scope WHERE name = 'spare'"
    [(scope,)] = execute(url, spare)
    admin(f"scope/{scope}/delete/", post="yes")
    assert execute(url, spare) == []


def test_the_other_commands(deployed, tmp_path):
    manage = deployed.server.manage
    (file := tmp_path / "policy.toml").write_text(manage("mcp_policy", "export"))
    for arguments, said in (
        (["deny", "whoami"], "is refused"),
        (["replay", file], "would newly be refused"),
        (["apply", file], "Changed 1 of"),
        (["accept", "whoami"], "Accepted"),
        (["block", "--agent=agent:x"], "Blocked"),
        (["list"], "agent:x"),
        (["unblock", "--agent=agent:x"], "Unblocked"),
        (["explain", "whoami", "--sub=s", "--agent=agent:x", f"--scope={SCOPE}"], "be allowed"),
    ):
        assert said in manage("mcp_policy", *arguments)
    assert manage("mcp_policy", "diff", file) == ""
    assert "Found no faults." in manage("mcp_doctor")


def test_the_schedule_seals_verifies_and_prunes(deployed, servers, admin, call):
    assert reasons(call, servers, "whoami") == ["", ""]
    ids = execute(deployed.urls["server"], f"SELECT id FROM {EVENTS} ORDER BY id")
    deployed.scheduled("seal")
    assert f"Sealed up to event {ids[-1][0]}" in admin("auditevent/").text
    assert deployed.scheduled("verify").startswith(f"{len(ids)} sealed events verify")
    deployed.scheduled("prune")
    assert execute(deployed.urls["server"], f"SELECT event FROM {EVENTS}") == [("audit.prune",)]
    archived = (deployed.directory / "audit.jsonl").read_text().splitlines()
    assert [(json.loads(line)["id"],) for line in archived] == ids
    assert deployed.scheduled("verify").startswith("0 sealed events verify")


def test_progress_streams_through_the_proxy(servers, live_plane, tmp_path, monkeypatch):
    with recipe.proxy(tmp_path, servers) as proxy:
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "cert.pem"))
        agent = Agent(proxy, live_plane, tmp_path / "gate")
        with agent.start("gated") as response:
            stream = events(response)
            assert next(stream)["params"]["progress"] == 1
            agent.gate.touch()
            assert [last["result"]["content"][0]["text"] for last in stream] == ["Through."]
        refused = requests.post(proxy.mcp_url, json={}, timeout=PATIENCE)
    assert 'resource_metadata="https://127.0.0.1/' in refused.headers["WWW-Authenticate"]
