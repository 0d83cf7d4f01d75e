"""Any token gets the verdict of a second, plain statement of the contract."""

import base64
import json
import math
import re
import time

import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from django.test import Client
from django.urls import include, path
from hypothesis import given
from hypothesis import strategies as st
from jwt.algorithms import ECAlgorithm
from rest_framework.response import Response
from rest_framework.views import APIView

from subactid_mcp.views import GuardedViewMixin
from tests.properties.support import edited, examples, mangled, values
from tests.support import call, post

pytestmark = pytest.mark.urls(__name__)

ES256 = ECAlgorithm(ECAlgorithm.SHA256)
STRANGER = ec.generate_private_key(ec.SECP256R1())
SKEW, DEEPEST = 60, 2
# Stand-ins for what differs from run to run, so that the examples do not.
HEADER = {"alg": "ES256", "typ": "at+jwt", "kid": "$kid"}
CLAIMS = {
    "iss": "$iss",
    "aud": "$aud",
    "sub": "human",
    "jti": "tok_1",
    "scope": "read",
    "iat": "$-30",
    "exp": "$300",
    "task": {"id": "task_1"},
    "act": {"sub": "agent:b", "depth": 2, "instance": "pod", "act": {"sub": "agent:a", "depth": 1}},
}
NEAR_MISSES = st.sampled_from(
    [
        *("none", "HS256", "es256", "JWT", "AT+JWT", "$iss", "$aud", ["x", "$aud"], [["$aud"]]),
        *("$-90", "$-30", "$30", "$90", math.nan, math.inf, -math.inf, 1e300),
        *("agent:x", "AGENT:x", "write read", "READ", "read\twrite", "reader", ["read"]),
        {"sub": "agent:x", "depth": 1},
        {"sub": "agent:x", "depth": 3, "act": CLAIMS["act"]},
    ]
)


class Guarded(GuardedViewMixin, APIView):
    required_scopes = ["read"]

    def get(self, request):
        return Response("ran")


urlpatterns = [path("guarded", Guarded.as_view()), path("", include("subactid_mcp.urls"))]


def encode(raw):
    return base64.urlsafe_b64encode(raw).decode().rstrip("=")


def decode(part):
    raw = base64.urlsafe_b64decode(part + "==")
    if encode(raw) != part:
        raise ValueError("another spelling")
    return raw


def is_number(value):
    return type(value) in (int, float) and -1e308 < value < 1e308


def is_text(value):
    return isinstance(value, str) and value != ""


def is_chain(act):
    if not (isinstance(act, dict) and is_text(act.get("sub")) and is_number(act.get("depth"))):
        return False
    if "act" in act and not is_chain(act["act"]):
        return False
    below = act["act"]["depth"] if "act" in act else 0
    return act["sub"].startswith("agent:") and act["depth"] == below + 1


def is_signed(token, key):
    signed, _, signature = token.rpartition(".")
    try:
        return ES256.verify(signed.encode(), key._private.public_key(), decode(signature))
    except ValueError:
        return False


def verdicts(token, plane):
    """Each reason with whether it applies, in the contract's order."""
    yield "missing_token", not token
    parts, now = token.split("."), time.time()
    try:
        header, claims = (json.loads(decode(part).decode()) for part in parts[:2])
    except (ValueError, RecursionError):
        header = claims = None
    yield "malformed_token", len(parts) != 3 or "" in parts
    yield "malformed_token", not (isinstance(header, dict) and isinstance(claims, dict))
    yield "unsupported_algorithm", header.get("alg") != "ES256"
    yield "wrong_type", header.get("typ") != "at+jwt"
    yield "malformed_token", "crit" in header
    yield "unknown_key", header.get("kid") != plane._keys[0].kid
    yield "invalid_signature", not is_signed(token, plane._keys[0])
    yield "wrong_issuer", claims.get("iss") != plane.issuer
    aud = claims.get("aud")
    yield (
        "wrong_audience",
        aud != plane.audience and not (type(aud) is list and plane.audience in aud),
    )
    yield "expired", not is_number(claims.get("exp")) or claims["exp"] + SKEW <= now
    for start in (claims.get("nbf", 0), claims.get("iat", 0)):
        yield "not_yet_valid", not is_number(start) or start > now + SKEW
    yield "no_subject", not is_text(claims.get("sub"))
    yield "subject_is_agent", re.match("(?i)agent:", claims["sub"])
    yield "malformed_token", not is_text(claims.get("jti"))
    yield "malformed_token", "act" in claims and not is_chain(claims["act"])
    yield "no_actor", "act" not in claims
    yield "delegation_too_deep", claims["act"]["depth"] > DEEPEST
    scope = claims.get("scope")
    yield "insufficient_scope", not (is_text(scope) and "read" in scope.split(" "))


@pytest.fixture
def sign(plane):
    def fill(match):
        known = {"kid": plane._keys[0].kid, "iss": plane.issuer, "aud": plane.audience}
        return json.dumps(known.get(match[1]) or int(time.time()) + int(match[1]))

    def sign(header, claims, key=plane._keys[0]._private):
        texts = (re.sub(r'"\$(kid|iss|aud|-?\d+0)"', fill, json.dumps(x)) for x in (header, claims))
        signed = ".".join(encode(text.encode()) for text in texts)
        return f"{signed}.{encode(ES256.sign(signed.encode(), key))}"

    return sign


@pytest.fixture
def check(plane, configure, runs):
    configure(MAX_DELEGATION_DEPTH=DEEPEST)

    def check(token):
        expected = next((why for why, applies in verdicts(token.strip(), plane) if applies), None)
        runs.clear()
        response = post(token, call("echo", text="ran"))
        body = response.json()
        reason = body.get("reason") or body["result"].get("_meta", {}).get("subactid/reason")
        status = {None: 200, "insufficient_scope": 200, "delegation_too_deep": 403}.get(reason, 401)
        assert (reason, response.status_code) == (expected, status)
        assert runs == ([] if expected else ["ran"])
        view = Client().get("/guarded", headers={"Authorization": f"Bearer {token}"})
        assert view.status_code in ((401, 403) if expected else (200,))
        return reason

    return check


def test_the_unedited_token_is_allowed(sign, check):
    assert check(sign(HEADER, CLAIMS)) is None


@examples(200)
@given(claims=edited(CLAIMS, NEAR_MISSES | values, new_keys=["nbf", "client_id"]))
def test_edited_claims(sign, check, claims):
    check(sign(HEADER, claims))


@examples(80)
@given(
    header=edited(HEADER, NEAR_MISSES | values, new_keys=["crit", "b64", "jwk"]) | values,
    claims=st.just(CLAIMS) | values,
    key=st.sampled_from([(), (STRANGER,)]),
)
def test_edited_headers_and_other_keys(sign, check, header, claims, key):
    check(sign(header, claims, *key))


@examples(80)
@given(data=st.data())
def test_mangled_text(sign, check, data):
    # A header's bytes reach Django as Latin-1.
    pieces = st.sampled_from(["", ".", "=", " ", "+", "A"]) | st.text(
        st.characters(codec="latin-1"), max_size=3
    )
    parts = sign(HEADER, CLAIMS).split(".")
    index = data.draw(st.integers(0, 2))
    parts[index] = data.draw(mangled(parts[index], pieces) | pieces)
    check(".".join(parts))


@pytest.mark.parametrize("part", [0, 1])
@pytest.mark.parametrize("text", ["[" * 3000, '{"a":' + "9" * 5000 + "}"], ids=["deep", "long"])
def test_json_that_python_cannot_read(sign, check, part, text):
    parts = sign(HEADER, CLAIMS).split(".")
    parts[part] = encode(text.encode())
    assert check(".".join(parts)) == "malformed_token"
