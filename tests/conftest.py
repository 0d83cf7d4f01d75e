import copy
import json

import pytest
from django.db import connections
from django.test import override_settings

from subactid_mcp import tool
from subactid_mcp.registry import registry
from subactid_mcp.testing import ControlPlane, allow


@pytest.fixture(autouse=True)
def _own_registry(monkeypatch):
    """What a test registers is forgotten after it."""
    kinds = copy.copy(registry._by_kind)
    kinds.update({kind: dict(entries) for kind, entries in kinds.items()})
    monkeypatch.setattr(registry, "_by_kind", kinds)
    monkeypatch.setattr(registry, "other_servers", list(registry.other_servers))


@pytest.fixture
def plane(db):
    with ControlPlane() as plane:
        yield plane


@pytest.fixture
def configure(settings, plane):
    """Change keys of SUBACTID_MCP, inside the control plane's own override."""
    overrides = []

    def change(**options):
        overrides.append(override_settings(SUBACTID_MCP={**settings.SUBACTID_MCP, **options}))
        overrides[-1].enable()

    yield change
    for override in reversed(overrides):
        override.disable()


@pytest.fixture
def agent(plane):
    return plane.client(scope="read")


@pytest.fixture
def allowed(db):
    """A decorator that registers a tool and allows it for the scope `read`."""

    def register(function):
        allow(function.__name__, "read")
        return tool(function)

    return register


@pytest.fixture
def runs(allowed):
    """The texts that the allowed tool `echo` has been run with."""
    texts = []

    @allowed
    def echo(text: str = "") -> str:
        """Repeat a text."""
        texts.append(text)
        return text

    return texts


@pytest.fixture
def lines(capsys):
    """A function that gives the log lines written since it was last called."""
    return lambda: [
        json.loads(line) for line in capsys.readouterr().err.splitlines() if line.startswith("{")
    ]


@pytest.fixture
def atomic_requests(monkeypatch):
    monkeypatch.setitem(connections.settings["default"], "ATOMIC_REQUESTS", True)
