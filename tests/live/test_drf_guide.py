"""Follow docs/drf-guide.md in a new site, with the guide's own code and commands."""

import re
import shlex
import sys

from tests.live.harness import ROOT, Site, environment, run

GUIDE = (ROOT / "docs" / "drf-guide.md").read_text()
USERS = "[User.objects.create_user(name) for name in ('one', 'two')]"


def test_an_agent_calls_an_existing_viewset_as_its_human(tmp_path, live_plane):
    env = environment(PYTHONPATH=str(ROOT))
    run(sys.executable, "-m", "django", "startproject", "mysite", cwd=tmp_path, env=env)
    site = Site(env, tmp_path / "mysite", "mysite")
    site.manage("startapp", "notes")
    with (site.directory / "mysite" / "settings.py").open("a") as settings:
        settings.write('INSTALLED_APPS += ["rest_framework", "notes"]\n')

    blocks = re.findall(r"```python\n# (\S+\.py)\n(.*?)```", GUIDE, re.S)
    assert len(blocks) == GUIDE.count("```python")
    for name, code in blocks:
        with (site.directory / name).open("a") as file:
            file.write("\n" + code.replace("https://subactid.example", live_plane.issuer))
    site.manage("makemigrations", "notes")
    for command in re.findall(r"^python manage\.py (.+)$", GUIDE, re.M):
        site.manage(*shlex.split(command))
    site.manage("shell", "-c", USERS)

    def agent(server, human):
        token = live_plane.mint(
            sub=human, scope="notes:read notes:write", aud="https://notes.internal"
        )
        given = environment(MCP_URL=server.mcp_url, TASK_TOKEN=token, no_proxy="127.0.0.1")
        return run(sys.executable, "agent.py", cwd=site.directory, env=given)

    printed = re.search(r"```text\n(.*?)```", GUIDE, re.S)[1]
    with site.serve("runserver") as server:
        assert agent(server, "one") == printed
        assert agent(server, "two") == printed.replace("'id': 1", "'id': 2")

    calls = [row for row in site.audit_rows() if row["event"] == "tool.call"]
    assert [(row["sub"], row["tool"], row["decision"]) for row in calls] == [
        (human, tool, "allow")
        for human in ("one", "two")
        for tool in ("notes_create", "notes_list")
    ]
