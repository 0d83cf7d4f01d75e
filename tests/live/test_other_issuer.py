"""Tokens, keys, discovery and client authentication from npm's oidc-provider."""

import pytest
import requests

from subactid_mcp.conf import get_config
from subactid_mcp.doctor import Level, control_plane
from subactid_mcp.models import AuditEvent
from subactid_mcp.testing import Client, allow
from tests.live.harness import PATIENCE, background, environment, require
from tests.live.installs import node_project

AUDIENCE = "https://jira.internal"
# Each of these signs breaks Basic credentials that are not form-encoded.
SITE_ID, SITE_SECRET = "urn:jira", "a+b c%2F:d&="
AGENT = ("assistant", "assistant-secret")
EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange"


@pytest.fixture(scope="module")
def issuer():
    env = environment(AUDIENCE=AUDIENCE, SITE_ID=SITE_ID, SITE_SECRET=SITE_SECRET)
    with background(require("node"), "issuer.js", cwd=node_project("node"), env=env) as process:
        yield process.wait_for(r"issuer (http://\S+)\n")[1]


@pytest.fixture(autouse=True)
def _trust(issuer, configure, runs):
    configure(
        TOKEN_PROFILE="rfc9068",
        ISSUER=issuer,
        AUDIENCE=AUDIENCE,
        INTROSPECTION_CLIENT_ID=SITE_ID,
        INTROSPECTION_CLIENT_SECRET=SITE_SECRET,
    )
    allow("echo", "jira:read")


def post(url, **form):
    response = requests.post(url, form, auth=AGENT, timeout=PATIENCE)
    assert response.ok, response.text
    return response


def exchange(issuer, **options):
    form = {"grant_type": EXCHANGE, "subject_token": "human-1", "scope": "jira:read", **options}
    return post(f"{issuer}token", **form).json()["access_token"]


def echo(token):
    return Client(token).call("echo", text="hi")


@pytest.mark.parametrize("alg", ["RS256", "PS256", "ES256"])
def test_a_delegated_token_calls_a_tool(issuer, alg):
    assert echo(exchange(issuer, alg=alg)).data == "hi"
    row = AuditEvent.objects.get(event="tool.call")
    assert (row.sub, row.act, row.depth, row.scopes) == ("human-1", "assistant", 1, "jira:read")


def test_a_clients_own_token_has_no_human(issuer):
    answer = post(f"{issuer}token", grant_type="client_credentials", resource=AUDIENCE)
    assert echo(answer.json()["access_token"]).reason == "subject_is_agent"


def test_a_high_risk_tool_sees_a_revocation(issuer, runs):
    allow("echo", "jira:read", high_risk=True)
    token = exchange(issuer, twin="yes")
    assert echo(token).data == "hi"
    post(f"{issuer}token/revocation", token=token)
    assert echo(token).reason == "not_active"
    assert runs == ["hi"]


def test_a_wrong_secret_refuses_and_is_not_logged(issuer, configure, caplog):
    allow("echo", "jira:read", high_risk=True)
    configure(INTROSPECTION_CLIENT_SECRET="mistyped")
    assert echo(exchange(issuer, twin="yes")).reason == "introspection_unavailable"
    assert "HTTP 401" in caplog.text
    assert "mistyped" not in caplog.text


def test_an_issuer_that_introspects_no_jwt_is_refused_and_diagnosed(issuer):
    allow("echo", "jira:read", high_risk=True)
    assert echo(exchange(issuer)).reason == "introspection_unavailable"
    keys, introspection, _ = control_plane.examine(get_config())
    assert (keys.level, introspection.level) == (Level.OK, Level.FAULT)
    assert "HTTP 400" in introspection.text
