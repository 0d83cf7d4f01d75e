"""The admin in a real browser, on the demo site."""

import csv
import secrets
from contextlib import contextmanager

import pytest
import requests
from playwright.sync_api import expect

from tests.live import browser
from tests.live.browser import open_page, sign_in
from tests.live.harness import PATIENCE, demo_site

page = browser.page


@contextmanager
def signed_in(page, directory, plane):
    password = secrets.token_urlsafe()
    # With DEBUG, runserver serves the static files.
    with demo_site(directory, plane, DEBUG="true", DJANGO_SUPERUSER_PASSWORD=password) as site:
        site.manage("loaddata", "sample_issues")
        site.manage("createsuperuser", "--no-input", "--username=admin", "--email=")
        with site.serve("runserver") as server:
            sign_in(page, server.url, "admin", password)
            yield server


def call_close(server, token):
    params = {"name": "close", "arguments": {"issue": "PROJ-1"}}
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    headers = {"Authorization": f"Bearer {token}"}
    answer = requests.post(server.mcp_url, json=call, headers=headers, timeout=PATIENCE)
    return answer.json()["result"]


def test_see_a_refusal_allow_the_tool_then_find_and_export_the_call(page, tmp_path, live_plane):
    token = live_plane.mint(scope="jira:close", agent="agent:cleanup", task_id="task_tidy")
    with signed_in(page, tmp_path, live_plane) as server:
        rows = page.locator(".mcp-log tbody tr")
        assert call_close(server, token)["_meta"]["subactid/reason"] == "unknown_tool"

        page.locator("#content a[href$='/auditevent/']").first.click()
        expect(rows).to_have_count(1)
        expect(rows).to_contain_text("refused")
        rows.get_by_role("link").first.click()
        expect(page.get_by_text("nobody has allowed it")).to_be_visible()

        page.get_by_role("link", name="Allow this tool").click()
        expect(page.get_by_label("New scope")).to_have_value("jira:close")
        expect(page.locator("#id_high_risk")).to_be_checked()
        page.get_by_role("button", name="Save", exact=True).click()
        expect(page.locator(".messagelist .success")).to_contain_text("close")

        assert call_close(server, token)["content"][0]["text"] == "Closed PROJ-1."

        page.get_by_role("link", name="Audit log", exact=True).first.click()
        events = ["tool.result", "tool.call", "policy.change", "tool.call"]
        expect(rows).to_contain_text(events)
        page.get_by_label("Any id").fill("task_tidy")
        page.get_by_role("button", name="Filter", exact=True).click()
        expect(rows).to_have_count(3)
        rows.get_by_role("link", name="allowed", exact=True).click()
        expect(rows).to_have_count(1)

        with page.expect_download() as download:
            page.get_by_role("link", name="Export CSV").click()
        with download.value.path().open(newline="") as file:
            exported = list(csv.DictReader(file))

    columns = ("event", "tool", "decision", "act", "task_id")
    assert [[row[name] for name in columns] for row in exported] == [
        ["tool.call", "close", "allow", "agent:cleanup", "task_tidy"]
    ]


def test_the_browser_reports_errors_and_requests_to_another_host(live_plane):
    # The same loopback server under its other name.
    elsewhere = live_plane.issuer.replace("127.0.0.1", "localhost")
    with pytest.raises(AssertionError) as failure, open_page() as page:
        page.goto(f"{live_plane.issuer}/.well-known/jwks.json")
        page.evaluate("console.error('on purpose')")
        page.evaluate("url => fetch(url).catch(() => {})", elsewhere)
    assert "Console error: on purpose" in str(failure.value)
    assert f"Request to another host: {elsewhere}" in str(failure.value)
