"""Calls to a worker: one at a time to check it, or as many as it takes, from wrk."""

import json
import subprocess
import tempfile
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

from benchmarks.conditions import CONNECTIONS, BenchmarkError
from benchmarks.workload import ANSWER, BODY, HEADERS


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


def is_served(port: int, token: str) -> bool:
    """Whether one call with this token gets the whole right answer."""
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("POST", "/mcp", BODY, {**HEADERS, "Authorization": f"Bearer {token}"})
        response = connection.getresponse()
        if response.status != 200:
            return False
        result = json.load(response).get("result", {})
    return (
        not result.get("isError")
        and result.get("structuredContent") == ANSWER
        and json.loads(result["content"][0]["text"]) == ANSWER
    )


def run_wrk(port: int, tokens: list[str], *, seconds: int, core: int) -> Load:
    """Send the tokens in turn, and raise unless every answer is right."""
    with tempfile.NamedTemporaryFile("w") as file:
        file.write("\n".join(tokens))
        file.flush()
        command = [
            *("taskset", "--cpu-list", str(core), "wrk", "--threads=1", "--timeout=30s"),
            *(f"--connections={CONNECTIONS}", f"--duration={seconds}s"),
            *(f"--header={name}: {value}" for name, value in HEADERS.items()),
            f"--script={Path(__file__).with_name('calls.lua')}",
            *(f"http://127.0.0.1:{port}/mcp", "--", file.name, BODY, ANSWER["summary"]),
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
