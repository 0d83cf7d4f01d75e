import time

import pytest

from subactid_mcp.testing import ControlPlane
from subactid_mcp.tokens import claims, keys, outages
from tests.tokens.support import ScriptedPlane


@pytest.fixture
def plane():
    with ControlPlane() as plane:
        yield plane


@pytest.fixture
def scripted():
    scripted = ScriptedPlane()
    yield scripted
    scripted.stop()


class Clock:
    """Stands still until a test moves it. Network deadlines keep the real time."""

    def __init__(self):
        self.now = int(time.time())

    def __call__(self):
        return self.now

    def advance(self, seconds):
        self.now += seconds


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(claims, "time", clock)
    monkeypatch.setattr(keys, "monotonic", clock)
    monkeypatch.setattr(outages, "monotonic", clock)
    return clock
