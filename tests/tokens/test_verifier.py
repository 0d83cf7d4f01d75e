import copy
import dataclasses
import multiprocessing
import pickle

import pydantic
import pytest

from subactid_mcp.testing import ControlPlane
from subactid_mcp.tokens import verifier as verifier_module
from subactid_mcp.tokens.caller import Caller
from subactid_mcp.tokens.verifier import get_verifier
from tests.tokens.support import refusal


def test_a_remembered_token_still_expires(plane, clock):
    verifier, token = get_verifier(), plane.mint(exp=clock.now + 10, jti="tok_1")
    caller = verifier.verify(token)
    clock.advance(69)
    assert verifier.verify(token) is caller
    clock.advance(1)
    refused = refusal(verifier.verify, token)
    assert (refused.reason, refused.claims["jti"]) == ("expired", "tok_1")


def test_the_oldest_token_is_forgotten_and_refused_ones_take_no_room(plane, monkeypatch):
    monkeypatch.setattr(verifier_module, "MAX_REMEMBERED_TOKENS", 2)
    verify = get_verifier().verify
    tokens = [plane.mint() for _ in range(3)]
    callers = [verify(token) for token in tokens]
    refusal(verify, plane.mint(aud="other"))
    assert verify(tokens[1]) is callers[1]
    assert verify(tokens[0]) is not callers[0]


def test_new_settings_forget_what_the_old_ones_allowed(plane):
    token = plane.mint()
    assert get_verifier() is get_verifier()
    get_verifier().verify(token)
    with ControlPlane():
        assert refusal(get_verifier().verify, token).reason == "unknown_key"


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_worker_has_its_own_verifier(plane):
    parents, token = get_verifier(), plane.mint()
    parents.verify(token)

    def work():
        assert get_verifier() is not parents
        get_verifier().introspect(token, get_verifier().verify(token))

    worker = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    worker.start()
    worker.join(20)
    assert worker.exitcode == 0
    parents.introspect(token, parents.verify(token))
    assert plane.requests == {"discovery": 2, "keys": 2, "introspection": 2}


@pytest.mark.parametrize(
    "change",
    [
        lambda claims: claims.__setitem__("sub", "x"),
        lambda claims: claims.__delitem__("sub"),
        lambda claims: claims.__ior__({"sub": "x"}),
        lambda claims: claims["act"].update(sub="x"),
        lambda claims: claims["roles"][0].clear(),
        lambda claims: claims["roles"].append("admin"),
    ],
)
def test_one_request_cannot_change_the_claims_of_the_next(plane, change):
    caller = get_verifier().verify(plane.mint(roles=[{"name": "reader"}]))
    with pytest.raises((TypeError, AttributeError)):
        change(caller.claims)


def test_a_caller_can_be_copied_but_not_changed(plane):
    caller = get_verifier().verify(plane.mint())
    assert {caller, copy.deepcopy(caller), pickle.loads(pickle.dumps(caller))} == {caller}
    with pytest.raises(dataclasses.FrozenInstanceError):
        caller.sub = "x"


@pytest.mark.parametrize("annotation", [Caller, list[Caller], Caller | None])
def test_a_caller_cannot_be_built_from_arguments(annotation):
    with pytest.raises(TypeError, match="comes from the token"):
        pydantic.TypeAdapter(annotation)
