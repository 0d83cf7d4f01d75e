import subprocess
import sys

import pytest
from django.core import checks
from django.db import connections
from django.urls import include, path

from subactid_mcp.conf import parse_config
from tests.support import call, post

GOOD = {"ISSUER": "https://subactid.example", "AUDIENCE": "https://jira.internal"}

urlpatterns = [path("api/", include("subactid_mcp.urls"))]


def found(**options):
    messages = checks.run_checks(tags=["subactid_mcp"], **options)
    return [(message.id.removeprefix("subactid_mcp."), message.msg) for message in messages]


@pytest.mark.parametrize(
    ("given", "normalised"),
    [
        ("https://Subactid.Example:443/", "https://subactid.example"),
        ("HTTPS://a.example:8443/Tenant/", "https://a.example:8443/Tenant"),
        ("http://localhost:80", "http://localhost"),
        ("http://127.9.9.9:81", "http://127.9.9.9:81"),
        ("http://[::1]:5100/", "http://[::1]:5100"),
    ],
)
def test_the_issuer_is_normalised(given, normalised):
    assert parse_config({**GOOD, "ISSUER": given}).issuer == normalised


BAD = {
    "ISSUER": [
        *("", None, 5, "subactid.example", "ftp://a.example", "http://a.example", "https://"),
        *("http://127.0.0.1.example", "http://localhost.example", "https://u:p@a.example"),
        *("https://a.example?", "https://a.example/#x", "https://a.example:x", "https://a\n"),
    ],
    "AUDIENCE": ["", None, ["a"], " a"],
    "ALLOW_INSECURE_HTTP": ["false", 1],
    "REQUIRE_ACTOR": ["False", 0, None],
    "MAX_DELEGATION_DEPTH": [0, True, 1.5, "2"],
    "CLOCK_SKEW_SECONDS": [-1, 301],
    "TIMEOUT_MS": [0, float("inf")],
    "REALM": [""],
    "LOG": ["no.such.path", "os.sep", 3],
    "ALLOWED_ORIGINS": ["https://a.example", ["*"], ["https://a.example/x"], ["null"], [1]],
    "RESOURCE_URL": ["/mcp"],
    "DATABASE": ["replica"],
    "MAX_BODY_BYTES": [0],
    "MAX_JSON_DEPTH": [1000],
    "MAX_BATCH_LENGTH": [0],
}


@pytest.mark.parametrize(("key", "value"), [(k, v) for k, values in BAD.items() for v in values])
def test_a_bad_value_is_an_error_that_names_its_key(settings, key, value):
    settings.SUBACTID_MCP = {**GOOD, key: value}
    [(number, text)] = found()
    assert number == "E001"
    assert text.startswith(f"SUBACTID_MCP['{key}'] ")


def test_missing_and_misspelt_keys_are_all_named(settings):
    settings.SUBACTID_MCP = {"ISSUER": GOOD["ISSUER"], "audiance": "x"}
    assert [text for _, text in found()] == [
        "SUBACTID_MCP['AUDIENCE'] is required.",
        "SUBACTID_MCP['audiance'] is not a setting (did you mean AUDIENCE?).",
    ]


def test_no_setting_at_all_is_an_error(settings):
    del settings.SUBACTID_MCP
    assert found() == [("E001", "SUBACTID_MCP must be a dict with ISSUER and AUDIENCE.")]


def test_a_misconfigured_server_lets_no_call_in(agent, runs, configure):
    configure(REQUIRE_ACTR=False)
    response = post(agent.token, call("echo"))
    assert (response.status_code, response.json()["error"], runs) == (500, "server_error", [])
    assert b"REQUIRE_ACTR" not in response.content


def test_plain_http_to_the_issuer_is_a_deployment_warning(settings):
    settings.SUBACTID_MCP = {**GOOD, "ISSUER": "http://cp.internal", "ALLOW_INSECURE_HTTP": True}
    assert found() == []
    assert [number for number, _ in found(include_deployment_checks=True)] == ["W003"]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"AUTOCOMMIT": False}, ["E002"]),
        ({"OPTIONS": {}}, ["W001"]),
        ({"OPTIONS": {"init_command": "PRAGMA journal_mode=WAL"}}, ["W001"]),
        ({}, []),
    ],
)
def test_the_database_is_checked(monkeypatch, change, expected):
    tuned = {"transaction_mode": "IMMEDIATE", "init_command": "pragma journal_mode = wal;"}
    sqlite = {"ENGINE": "django.db.backends.sqlite3", "NAME": "db", "AUTOCOMMIT": True}
    monkeypatch.setitem(connections.settings, "default", {**sqlite, "OPTIONS": tuned, **change})
    assert [number for number, _ in found()] == expected


@pytest.mark.urls(__name__)
def test_metadata_under_a_prefix_is_a_warning():
    assert [number for number, _ in found()] == ["W002"]


def test_management_commands_load_neither_the_sdk_nor_the_testing_kit():
    code = (
        "import sys, django, django.core.management as m; django.setup();"
        "m.call_command('check');"
        "print({'mcp', 'jwt', 'subactid_mcp.testing'} & sys.modules.keys())"
    )
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert output.endswith("set()\n")
