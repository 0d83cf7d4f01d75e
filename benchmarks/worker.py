"""One contender's server processes, pinned to their cores."""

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

    def _processes(self) -> list[psutil.Process]:
        parent = psutil.Process(self.pid)
        return [parent, *parent.children(recursive=True)]

    def resident_bytes(self, workers: int) -> int:
        """The mean of the processes that serve calls: a server may also have a supervisor."""
        busiest = sorted(self._processes(), key=lambda p: p.cpu_times().user)[-workers:]
        return sum(process.memory_info().rss for process in busiest) // workers

    def wait_until_idle(self) -> None:
        """Until it has finished the calls that wrk hung up on."""
        processes, before = self._processes(), -1.0
        for _ in range(300):
            used = sum(sum(process.cpu_times()[:2]) for process in processes)
            if used == before:
                return
            before = used
            time.sleep(0.1)
        raise BenchmarkError("the server is still busy, 30 s after the load")


def pinned_python(conditions: Conditions) -> list[str]:
    cores = ",".join(map(str, conditions.server_cores))
    return ["taskset", "--cpu-list", cores, sys.executable, "-m"]


@contextmanager
def serve(
    contender: Contender, conditions: Conditions, env: Mapping[str, str], log: Path
) -> Iterator[Worker]:
    port = _free_port()
    command = [
        *pinned_python(conditions),
        *_server_arguments(contender, conditions),
        *("--workers", str(conditions.workers)),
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
    if contender.asgi or not contender.django:
        module = "benchmarks.servers.asgi" if contender.django else contender.module
        return ["uvicorn", f"{module}:app", "--loop", "uvloop", "--http", "httptools"]
    return [
        *("granian", "benchmarks.servers.wsgi:app", "--interface", "wsgi"),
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
