import pytest

from subactid_mcp.tokens.verifier import get_verifier
from tests.tokens.support import INTROSPECT, refusal, reply


def introspect(scripted):
    verifier, token = scripted.verifier(), scripted.mint()
    verifier.introspect(token, verifier.verify(token))


def test_every_call_asks_and_a_revocation_binds_the_next(plane):
    verifier, token = get_verifier(), plane.mint()
    caller = verifier.verify(token)
    verifier.introspect(token, caller)
    plane.revoke(token)
    refused = refusal(verifier.introspect, token, caller)
    assert (refused.reason, refused.status, refused.claims) == ("not_active", 401, caller.claims)
    assert "operator_kill_switch" in refused.description
    assert plane.requests == {"discovery": 1, "keys": 1, "introspection": 2}


@pytest.mark.parametrize(
    "answer",
    [
        {"active": False},
        {"active": "true"},
        {"active": 1},
        {},
        [{"active": True}],
        True,
        {"active": True, "sub": "human-2"},
        {"active": True, "sub": None},
        {"active": True, "jti": "tok_2"},
    ],
)
def test_only_a_plain_yes_for_this_token_is_a_yes(scripted, answer):
    scripted.routes[INTROSPECT] = reply(answer)
    assert refusal(introspect, scripted).reason == "not_active"


def test_the_revocation_reason_is_cleaned(scripted):
    reason = 'a"\\\r\n<é\ud800' + "x" * 1000
    scripted.routes[INTROSPECT] = reply({"active": False, "revocation_reason": reason})
    described = refusal(introspect, scripted).description
    assert described == f"The token was revoked (a_______{'x' * 56})."


@pytest.mark.parametrize(("sent", "passed_on"), [("12", "12"), ("-1", None), ("tomorrow", None)])
def test_retry_after_is_passed_on_in_whole_seconds(scripted, sent, passed_on):
    scripted.routes[INTROSPECT] = reply({"active": True}, 429, {"Retry-After": sent})
    refused = refusal(introspect, scripted)
    assert (refused.reason, refused.status) == ("introspection_unavailable", 503)
    assert (refused.retry_after, refused.claims["jti"]) == (passed_on, "tok_1")


def test_a_control_plane_without_the_endpoint(scripted):
    scripted.discover(introspection_endpoint=None)
    assert refusal(introspect, scripted).reason == "introspection_unavailable"
