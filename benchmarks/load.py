"""Calls to a worker: one at a time to check it, or as many as it takes, from wrk."""

import json
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from statistics import median

from benchmarks.conditions import CONNECTIONS, BenchmarkError
from benchmarks.workload import ANSWER, Request, holds, search_request


@dataclass(frozen=True)
class Load:
    sent: int
    answers: int
    wrong: int
    failed: int
    seconds: float
    p50_ms: float
    p99_ms: float

    @property
    def rate(self) -> float:
        return self.answers / self.seconds


def joined(loads: Sequence[Load]) -> Load:
    """Loads that ran one after another. Percentiles do not add up, so p99 is the worst one's."""
    sums = {
        name: sum(getattr(load, name) for load in loads)
        for name in ("sent", "answers", "wrong", "failed", "seconds")
    }
    p50_ms, p99_ms = median(load.p50_ms for load in loads), max(load.p99_ms for load in loads)
    return Load(**sums, p50_ms=p50_ms, p99_ms=p99_ms)


def send(port: int, request: Request) -> tuple[int, str]:
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request(request.method, request.path, request.body, dict(request.headers))
        response = connection.getresponse()
        return response.status, response.read().decode()


def is_served(port: int, token: str) -> bool:
    """Whether one call with this token gets the whole right answer."""
    status, body = send(port, search_request(token))
    return status == 200 and holds(json.loads(body).get("result", {}), ANSWER)


def _on_the_wire(port: int, request: Request) -> bytes:
    headers = {"Host": f"127.0.0.1:{port}", **request.headers, "Content-Length": len(request.body)}
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"{request.method} {request.path} HTTP/1.1\r\n{lines}\r\n".encode() + request.body


def run_wrk(
    port: int,
    requests: Iterable[Request],
    texts: Sequence[str],
    *,
    seconds: int,
    core: int,
    connections: int = CONNECTIONS,
    status: int = 200,
    refused: bool = False,
) -> Load:
    """Send the requests in turn, and raise unless every answer has the status and the texts."""
    with tempfile.NamedTemporaryFile() as file:
        file.writelines(_on_the_wire(port, request) + b"\0" for request in requests)
        file.flush()
        command = [
            *("taskset", "--cpu-list", str(core), "wrk", "--threads=1", "--timeout=30s"),
            *(f"--connections={connections}", f"--duration={seconds}s"),
            f"--script={Path(__file__).with_name('calls.lua')}",
            *(f"http://127.0.0.1:{port}", "--", file.name, str(status)),
            *("refused" if refused else "served", *texts),
        ]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise BenchmarkError(f"wrk failed: {done.stderr}")
    load = Load(**json.loads(done.stdout.splitlines()[-1]))
    if load.wrong or load.failed or not load.answers:
        raise BenchmarkError(
            f"{load.wrong} of {load.answers} answers were wrong, and {load.failed} calls got none. "
            f"{done.stderr}"
        )
    return load
