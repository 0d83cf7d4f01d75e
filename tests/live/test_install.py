"""Follow the README's quick start in a new site, with the README's own code and commands."""

import asyncio
import re
import shlex
import sys

import pytest

from project.demo.tour import connect
from tests.live.harness import ROOT, Site, environment, run, sign_in

README = (ROOT / "README.md").read_text()
QUICK_START = README.split("## Add it to your site\n")[1].split("\n## ")[0]
INSTALLING = 600


def from_checkout(directory):
    """Nothing to install, so the README is checked in every run of the tests."""
    return sys.executable, environment(PYTHONPATH=str(ROOT))


def from_wheel(directory):
    # By way of the sdist, so a file that either leaves out is missed.
    run(sys.executable, "-m", "build", "--outdir", directory, ROOT, timeout=INSTALLING)
    (wheel,) = directory.glob("*.whl")
    return install(directory, wheel)


def from_git(directory):
    """Installs the last commit, not the work tree."""
    return install(directory, f"git+{ROOT.as_uri()}")


def install(directory, requirement):
    run(sys.executable, "-m", "venv", directory / "venv")
    python = directory / "venv" / "bin" / "python"
    run(python, "-m", "pip", "install", "--no-compile", requirement, timeout=INSTALLING)
    return python, environment()


def follow_readme(site, issuer):
    for name, code in re.findall(r"```python\n# (\S+\.py)[^\n]*\n(.*?)```", QUICK_START, re.S):
        with (site.directory / name).open("a") as file:
            file.write("\n" + code.replace("https://subactid.example", issuer))
    for command in re.findall(r"^python manage\.py (.+)$", QUICK_START, re.M):
        site.manage(*shlex.split(command, comments=True))


@pytest.mark.parametrize(
    "source",
    [
        from_checkout,
        pytest.param(from_wheel, marks=pytest.mark.install),
        pytest.param(from_git, marks=pytest.mark.install),
    ],
)
def test_new_site_serves_a_guarded_call_and_the_admin(source, tmp_path, live_plane):
    python, env = source(tmp_path)
    env["DJANGO_SUPERUSER_PASSWORD"] = password = "only-for-this-test"
    run(python, "-m", "django", "startproject", "mysite", cwd=tmp_path, env=env)
    site = Site(env, tmp_path / "mysite", "mysite", python)
    site.manage("startapp", "tracker")
    with (site.directory / "mysite" / "settings.py").open("a") as settings:
        settings.write('INSTALLED_APPS += ["tracker"]\n')

    follow_readme(site, live_plane.issuer)
    assert "def test_" in (site.directory / "tracker" / "tests.py").read_text()
    site.manage("createsuperuser", "--no-input", "--username=admin", "--email=a@example.com")

    async def call(server, scope):
        async with connect(server.mcp_url, live_plane.mint(scope=scope, sub="user-1")) as client:
            return await client.call_tool("greet", {"greeting": "Hello"})

    with site.serve("runserver") as server:
        assert asyncio.run(call(server, "jira:read")).content[0].text == "Hello, user-1"
        refused = asyncio.run(call(server, "jira:comment"))
        assert refused.meta["subactid/reason"] == "insufficient_scope"

        browser = sign_in(server.url, "admin", password)
        for model, text in [("toolpolicy", "greet"), ("auditevent", "user-1"), ("scope", "jira:")]:
            page = browser.get(f"{server.url}/admin/subactid_mcp/{model}/")
            assert page.status_code == 200
            assert text in page.text
            for asset in re.findall(r'"(/static/[^"]+\.(?:css|js))"', page.text):
                assert browser.get(server.url + asset).status_code == 200, asset
