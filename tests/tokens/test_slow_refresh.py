"""The call that finds the keys due is not held for the whole of a slow refresh."""

import threading

from subactid_mcp.testing.signing import SigningKey
from subactid_mcp.tokens import keys
from tests.tokens.support import KEYS, outcome, reply


def test_it_is_served_from_the_old_keys_and_the_refresh_still_lands(scripted, clock, monkeypatch):
    monkeypatch.setattr(keys, "_BRIEF_WAIT", 0.01)
    verifier, token, new = scripted.verifier(TIMEOUT_MS=60_000), scripted.mint(), SigningKey()
    verifier.verify(token)
    release = threading.Event()

    def hold(request):
        release.wait(10)
        reply({"keys": [new.public_jwk()]})(request)

    scripted.routes[KEYS] = hold
    clock.advance(300)
    assert outcome(verifier, token) == "allowed"
    release.set()
    assert outcome(verifier, scripted.mint(new)) == "allowed"
    assert scripted.count(KEYS) == 2
    assert outcome(verifier, token) == "unknown_key"
