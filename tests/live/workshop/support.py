import time
from contextlib import contextmanager

from tests.live.harness import PATIENCE, demo_site

SCOPE = "work"
ALLOW_ALL = f"""
from subactid_mcp.policy.changes import allow
from subactid_mcp.registry import registry
for kind in ("tool", "resource", "prompt"):
    for entry in registry.entries(kind=kind):
        risky = entry.name.startswith("gated")
        allow(entry.name, [{SCOPE!r}], kind=kind, high_risk=risky, by="test")
"""
POOL_SIZE = 2
MODERN = "2026-07-28"
ERAS = [("auto", MODERN), ("legacy", "2025-11-25")]
EXPECTED = {
    "resource": "Żółć one",
    "prompt": "Be kind.",
    "completion": ["curt"],
    "progress": [1, 2],
    "result": "Counted.",
}


@contextmanager
def workshop_site(directory, plane):
    env = {"DJANGO_SETTINGS_MODULE": "tests.live.workshop.settings"}
    with demo_site(directory, plane, DATABASE_POOL_SIZE=str(POOL_SIZE), **env) as site:
        site.manage("shell", "-c", ALLOW_ALL)
        yield site


def call_message(name, arguments=None, *, id=1, **params):
    params = {"name": name, "arguments": arguments or {}, **params}
    return {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}


def eventually(look):
    deadline = time.monotonic() + PATIENCE / 3
    while not (seen := look()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.05)
    return seen
