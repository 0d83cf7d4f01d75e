"""The kinds of call that are sent, each with its one right answer."""

import secrets
from collections.abc import Callable
from typing import NamedTuple

from subactid_mcp.testing.signing import SigningKey
from tests.stress.plane import AGENT, Plane

SERVED = "200 served"
_STRANGERS_KEY = SigningKey()


class Kind(NamedTuple):
    name: str
    tool: str
    #: The status and the reason, when nothing is broken.
    answer: str
    sign: Callable[[Plane, str], str] = Plane.sign


def _with(**claims):
    return lambda plane, jti: plane.sign(jti, **claims)


def _forge(plane, jti):
    return plane.sign(jti, _STRANGERS_KEY, {"kid": plane.key.public_jwk()["kid"]})


def _random_kid(plane, jti):
    return plane.sign(jti, _STRANGERS_KEY, {"kid": secrets.token_hex(16)})


PLAIN = Kind("plain", "plain", SERVED)
RANDOM_KID = Kind("random kid", "plain", "401 unknown_key", _random_kid)
LONG = Kind(
    "long line",
    "plain",
    SERVED,
    _with(act={"sub": AGENT, "depth": 1, "instance": "é" * 500}, task={"id": "t" * 500}),
)
LOCAL = (
    PLAIN,
    Kind("rate-limited", "limited", SERVED),
    Kind("without the scope", "plain", "200 insufficient_scope", _with(scope="other")),
    Kind("unlisted", "unlisted", "200 unknown_tool"),
    Kind("expired", "plain", "401 expired", _with(exp=1)),
    Kind("for another server", "plain", "401 wrong_audience", _with(aud="other")),
    Kind("forged", "plain", "401 invalid_signature", _forge),
)
INTROSPECTED = (
    Kind("high-risk", "risky", SERVED),
    Kind("high-risk audience", "plain", SERVED, _with(introspect_required=True)),
    Kind("revoked", "risky", "200 not_active", _with(revoked=True)),
)
EVERY = LOCAL + INTROSPECTED
