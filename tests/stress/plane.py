"""A control plane that signs a token for each call, and can misbehave."""

import functools
import time
from contextlib import contextmanager
from urllib.parse import parse_qs

from subactid_mcp.testing.loopback import LoopbackServer
from subactid_mcp.testing.signing import read_claims
from tests.tokens.support import AUDIENCE, INTROSPECT, KEYS, ScriptedPlane, reply

AGENT = "agent:stress"


def human_of(jti):
    return f"human-of-{jti}"


def _introspect(request):
    # A worker that was killed may have sent no body.
    for token in parse_qs(request.body.decode()).get("token", []):
        reply({"active": not read_claims(token).get("revoked")})(request)


class Plane(ScriptedPlane):
    audience = AUDIENCE

    def __init__(self):
        super().__init__()
        self.routes[INTROSPECT] = _introspect
        self.stop = lambda: self.server.stop()

    def publish(self, *jwks):
        super().publish(*jwks, headers={"Cache-Control": "max-age=30"})

    def sign(self, jti, key=None, headers=None, **changes):
        claims = {
            "iss": self.issuer,
            "aud": AUDIENCE,
            "sub": human_of(jti),
            "jti": jti,
            "exp": time.time() + 300,
            "scope": "use",
            "act": {"sub": AGENT, "depth": 1},
        }
        return (key or self.key).sign(claims | changes, headers or {})

    @contextmanager
    def down(self):
        reopen = functools.partial(
            LoopbackServer, self.server.RequestHandlerClass, self.server.port
        )
        self.server.stop()
        try:
            yield
        finally:
            self.server = reopen()

    @contextmanager
    def answering(self, answer):
        usual = self.routes
        self.routes = usual | {KEYS: answer, INTROSPECT: answer}
        try:
            yield
        finally:
            self.routes = usual
