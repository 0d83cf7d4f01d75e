import json
import math
import string

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from jwt.utils import base64url_encode

from subactid_mcp.testing import ControlPlane
from subactid_mcp.testing.signing import SigningKey, read_claims
from subactid_mcp.tokens.caller import Actor
from subactid_mcp.tokens.verifier import get_verifier
from tests.tokens.support import outcome, refusal

AGENT = {"sub": "agent:a", "depth": 1}
NOT_NUMBERS = ["1", True, [], math.nan, math.inf, -math.inf, 10**400]
ALPHABET = string.ascii_uppercase + string.ascii_lowercase + string.digits + "-_"


def verify(token):
    return get_verifier().verify(token)


def encode(data):
    return base64url_encode(data).decode()


def test_a_good_token_gives_its_caller(plane):
    act = {**AGENT, "instance": "pod-1"}
    token = plane.mint(sub="human-1", scope="a  b\tc", task_id="task_1", jti="tok_1", act=act)
    caller = verify(token)
    assert (caller.sub, caller.task_id, caller.jti) == ("human-1", "task_1", "tok_1")
    assert caller.scopes == {"a", "b\tc"}
    assert caller.act == Actor("agent:a", 1, "pod-1", None)
    assert json.loads(json.dumps(caller.claims)) == read_claims(token)
    assert token.split(".")[2] not in repr(caller)


def test_optional_claims_of_the_wrong_shape_grant_nothing(plane):
    caller = verify(plane.mint(scope=["a"], task="x", iat=None, act={**AGENT, "instance": 1}))
    assert (caller.scopes, caller.task_id, caller.act.instance) == (frozenset(), None, None)


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda h, c, s: "",
        lambda h, c, s: f"{h}.{c}",
        lambda h, c, s: f"{h}.{c}.",
        lambda h, c, s: f"{h}.{c}.{s}.{s}",
        lambda h, c, s: f"{h}==.{c}.{s}",
        lambda h, c, s: f"{h}.{c[:8]}\n{c[8:]}.{s}",
        lambda h, c, s: f"{h}.\ud800.{s}",
        lambda h, c, s: f"{encode(b'[]')}.{c}.{s}",
        lambda h, c, s: f"{h}.{encode(b'null')}.{s}",
        lambda h, c, s: f"{h}.{encode('{}'.encode('utf-16'))}.{s}",
        lambda h, c, s: f"{h}.{encode(b'[' * 5000)}.{s}",
        lambda h, c, s: f"{h}.{encode(b'9' * 5000)}.{s}",
    ],
)
def test_a_malformed_token_costs_the_control_plane_nothing(plane, rewrite):
    refused = refusal(verify, rewrite(*plane.mint().split(".")))
    assert (refused.reason, refused.status, refused.claims) == ("malformed_token", 401, None)
    assert not plane.requests


def test_the_length_limit_is_exact_and_named(plane):
    assert refusal(verify, plane.mint().ljust(8192, "A")).reason == "invalid_signature"
    refused = refusal(verify, plane.mint().ljust(8193, "A"))
    assert refused.reason == "malformed_token"
    assert "8192" in refused.description


@pytest.mark.parametrize(
    ("headers", "reason"),
    [
        *[({"alg": alg}, "unsupported_algorithm") for alg in (None, "none", "HS256", ["ES256"])],
        *[({"typ": typ}, "wrong_type") for typ in (None, "JWT", "AT+JWT", {})],
        *[({"crit": crit}, "malformed_token") for crit in ([], ["exp"], False)],
        *[({"kid": kid}, "unknown_key") for kid in (None, "", "other", 1, [], {})],
        ({"alg": "RS256", "typ": "JWT"}, "unsupported_algorithm"),
        ({"typ": "JWT", "crit": []}, "wrong_type"),
        ({"crit": [], "kid": None}, "malformed_token"),
    ],
)
def test_header_checks(plane, headers, reason):
    refused = refusal(verify, plane.mint(headers=headers))
    assert (refused.reason, refused.status, refused.claims) == (reason, 401, None)


def test_only_the_issuers_signature_in_its_one_spelling_verifies(plane):
    token = plane.mint(headers={"kid": plane._keys[0].kid})
    header, claims, signature = token.split(".")
    other = SigningKey()
    same_bytes = signature[:-1] + ALPHABET[ALPHABET.index(signature[-1]) + 1]
    verify(token)
    for wrong in (
        other.sign(read_claims(token), {"kid": plane._keys[0].kid, "jwk": other.public_jwk()}),
        f"{header}.{plane.mint(scope='admin').split('.')[1]}.{signature}",
        f"{header}.{claims}.{encode(bytes(64))}",
        f"{header}.{claims}.{signature[:-6]}",
        f"{header}.{claims}.{same_bytes}",
        f"{token}==",
        f"{token}é",
    ):
        refused = refusal(verify, wrong)
        assert (refused.reason, refused.claims) == ("invalid_signature", None)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        *[({"iss": iss}, "wrong_issuer") for iss in (None, "https://other.example", [])],
        *[
            ({"aud": aud}, "wrong_audience")
            for aud in (None, "x", [], {"https://jira.internal": 1})
        ],
        ({"aud": "https://jira.internal.example"}, "wrong_audience"),
        *[({"exp": exp}, "expired") for exp in (None, 0, *NOT_NUMBERS)],
        *[({name: x}, "not_yet_valid") for name in ("nbf", "iat") for x in (2**40, *NOT_NUMBERS)],
        *[({"sub": sub}, "no_subject") for sub in (None, "", 7, ["a"])],
        *[({"sub": sub}, "subject_is_agent") for sub in ("agent:a", "AGENT:a")],
        *[({"jti": jti}, "malformed_token") for jti in (None, "", 7)],
        *[({"act": act}, "malformed_token") for act in ("agent:a", [], {}, False)],
        *[({"act": {**AGENT, "sub": sub}}, "malformed_token") for sub in ("a", "Agent:a", 1)],
        *[({"act": {**AGENT, "depth": n}}, "malformed_token") for n in (0, 2, 1.5, *NOT_NUMBERS)],
        ({"act": {**AGENT, "act": None}}, "malformed_token"),
        ({"act": {**AGENT, "act": AGENT}}, "malformed_token"),
        ({"act": {**AGENT, "depth": 3, "act": AGENT}}, "malformed_token"),
        ({"extra": json.loads("[" * 700 + "]" * 700)}, "malformed_token"),
        ({"agent": None}, "no_actor"),
        ({"agent": ["agent:a", "agent:b"]}, "delegation_too_deep"),
        # With two faults, the earlier check names the reason.
        ({"iss": "x", "aud": "x"}, "wrong_issuer"),
        ({"aud": "x", "exp": 0}, "wrong_audience"),
        ({"exp": 0, "nbf": 2**40}, "expired"),
        ({"nbf": 2**40, "sub": None}, "not_yet_valid"),
        ({"sub": "agent:a", "jti": None}, "subject_is_agent"),
        ({"jti": None, "agent": None}, "malformed_token"),
    ],
)
def test_claim_checks(plane, options, reason):
    refused = refusal(verify, plane.mint(**options, client_id="marker"))
    assert refused.reason == reason
    assert refused.status == (403 if reason == "delegation_too_deep" else 401)
    assert refused.claims["client_id"] == "marker"


@pytest.mark.parametrize(("name", "reason"), [("act", "malformed_token"), ("nbf", "not_yet_valid")])
def test_null_is_not_absence(plane, monkeypatch, name, reason):
    monkeypatch.setattr(
        "subactid_mcp.testing.signing._encode",
        lambda members: base64url_encode(json.dumps(members).encode()),
    )
    assert refusal(verify, plane.mint(**{name: None})).reason == reason


def test_the_audience_may_be_in_a_list(plane):
    assert verify(plane.mint(aud=["other", plane.audience])).claims["aud"][1] == plane.audience


@pytest.mark.parametrize(
    ("name", "offset", "expected"),
    [
        ("exp", -59, "allowed"),
        ("exp", -60, "expired"),
        ("nbf", 60, "allowed"),
        ("nbf", 61, "not_yet_valid"),
        ("iat", 60, "allowed"),
        ("iat", 61, "not_yet_valid"),
    ],
)
def test_the_edges_of_the_skew(plane, clock, name, offset, expected):
    assert outcome(get_verifier(), plane.mint(**{name: clock.now + offset})) == expected


def test_settings_loosen_the_actor_rules():
    with ControlPlane(REQUIRE_ACTOR=False, MAX_DELEGATION_DEPTH=2) as plane:
        assert verify(plane.mint(agent=None)).act is None
        chain = verify(plane.mint(agent=["agent:a", "agent:b"])).act
        assert chain == Actor("agent:b", 2, None, Actor("agent:a", 1))
        assert refusal(verify, plane.mint(agent=["agent:a"] * 3)).reason == "delegation_too_deep"


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["sub", "act", "id"]), inner),
    max_leaves=5,
)
CLAIMS = st.sampled_from(["iss", "aud", "exp", "nbf", "iat", "sub", "jti", "act", "scope", "task"])


@settings(
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(
    claims=st.dictionaries(CLAIMS, JSON, max_size=2), at=st.integers(0, 400), char=st.characters()
)
def test_any_token_gets_an_answer_and_no_changed_token_passes(plane, claims, at, char):
    token = plane.mint(**claims)
    if outcome(get_verifier(), token) == "allowed":
        assert not claims.keys() & {"iss", "aud", "act"}
    assert outcome(get_verifier(), token[:at] + char + token[at:]) != "allowed"
