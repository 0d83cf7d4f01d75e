"""Sends calls from several threads, and keeps what became of each."""

import http.client
import itertools
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import NamedTuple

from tests.stress.calls import EVERY, LOCAL, PLAIN, SERVED, Kind
from tests.stress.limits import CLIENTS, PATIENCE

LOST = "connection lost"
_VERSION = "2026-07-28"
_HEADERS = {
    "Content-Type": "application/json",
    "Accept": "application/json, text/event-stream",
    "MCP-Protocol-Version": _VERSION,
    "Mcp-Method": "tools/call",
}
_META = {
    "io.modelcontextprotocol/protocolVersion": _VERSION,
    "io.modelcontextprotocol/clientCapabilities": {},
}
_numbers = itertools.count()


class Call(NamedTuple):
    id: str
    kind: Kind
    answer: str
    worker: int | None
    started: float
    ended: float


def _read(response):
    """Return the answer, and the worker that served it."""
    body = response.read()
    try:
        document = json.loads(body)
    except ValueError:
        return f"{response.status} not JSON", None
    result = document.get("result", {})
    if response.status == 200 and "structuredContent" in result:
        return SERVED, int(result["structuredContent"]["result"])
    reason = document.get("reason") or result.get("_meta", {}).get("subactid/reason")
    return f"{response.status} {reason or 'error'}", None


class Traffic:
    def __init__(self, port, plane):
        self._port, self._plane = port, plane
        self.calls = []

    def send(self, kinds):
        """Send one call of each kind, on one connection."""
        connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=PATIENCE)
        with closing(connection):
            return [self._call(connection, kind) for kind in kinds]

    def _call(self, connection, kind):
        name = f"call-{next(_numbers)}"
        params = {"name": kind.tool, "arguments": {"call": name}, "_meta": _META}
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
        own = {"Authorization": f"Bearer {kind.sign(self._plane, name)}", "Mcp-Name": kind.tool}
        started = time.monotonic()
        try:
            connection.request("POST", "/mcp", body.encode(), _HEADERS | own)
            outcome = _read(connection.getresponse())
        except (OSError, http.client.HTTPException):
            connection.close()
            outcome = LOST, None
        self.calls.append(call := Call(name, kind, *outcome, started, time.monotonic()))
        return call

    def flood(self, kind, count):
        """Send `count` calls of a kind as fast as they are answered, with the others among them."""
        others = itertools.cycle(EVERY)
        batches = ([kind] * 50 + [next(others)] for _ in range(count // 50))
        with ThreadPoolExecutor(CLIENTS) as pool:
            list(pool.map(self.send, batches))

    @contextmanager
    def flowing(self):
        """Keep calling. Half the clients need no introspection, so a slow one cannot hold them."""
        done = threading.Event()

        def client(number):
            for kind in itertools.islice(
                itertools.cycle(EVERY if number % 2 else LOCAL), number, None
            ):
                if done.wait(0.01):
                    return
                self.send([kind])

        with ThreadPoolExecutor(CLIENTS) as pool:
            clients = pool.map(client, range(CLIENTS))
            try:
                yield
            finally:
                done.set()
            list(clients)

    def reaches(self, workers):
        """Whether each of `workers()` comes to serve a call."""
        serving, deadline = set(), time.monotonic() + PATIENCE
        with ThreadPoolExecutor(CLIENTS) as pool:
            while time.monotonic() < deadline:
                serving |= {call.worker for [call] in pool.map(self.send, [[PLAIN]] * CLIENTS)}
                if (expected := workers()) and expected <= serving:
                    return True
        return False
