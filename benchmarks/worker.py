"""One contender's server process, pinned to a core."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.conditions import BenchmarkError, Conditions
from benchmarks.contenders import Contender


@dataclass(frozen=True)
class Worker:
    port: int
    pid: int

    def resident_bytes(self) -> int:
        """Of the process that serves calls: granian also has an idle supervisor."""
        parent = psutil.Process(self.pid)
        busiest = max([parent, *parent.children(recursive=True)], key=lambda p: p.cpu_times().user)
        return int(busiest.memory_info().rss)


@contextmanager
def serve(
    contender: Contender, conditions: Conditions, env: Mapping[str, str], log: Path
) -> Iterator[Worker]:
    port = _free_port()
    command = [
        *("taskset", "--cpu-list", str(conditions.server_core), sys.executable, "-m"),
        *_server_arguments(contender, conditions),
        *("--host", "127.0.0.1", "--port", str(port), "--log-level", "warning", "--no-access-log"),
    ]
    with log.open("ab") as output:
        process = subprocess.Popen(command, env=env, stdout=output, stderr=output, process_group=0)
    try:
        _wait_for_port(process, port)
        yield Worker(port, process.pid)
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(10)
        # A worker that outlived its supervisor would share the core with the next contender.
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _server_arguments(contender: Contender, conditions: Conditions) -> list[str]:
    if not contender.django:
        return ["uvicorn", f"{contender.module}:app", "--loop", "uvloop", "--http", "httptools"]
    return [
        *("granian", "benchmarks.servers.wsgi:app", "--interface", "wsgi", "--workers", "1"),
        *("--blocking-threads", str(conditions.threads)),
    ]


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def _wait_for_port(process: subprocess.Popen[bytes], port: int) -> None:
    deadline = time.monotonic() + 60
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.1)
    raise BenchmarkError("the server did not start")
