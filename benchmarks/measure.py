"""One measurement: a new database and worker, a check, a warm-up, the timed load, a count."""

import os
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from benchmarks.conditions import LIVE_TOKENS, WARM_UP_SECONDS, BenchmarkError, Conditions
from benchmarks.contenders import Contender
from benchmarks.database import scratch_database
from benchmarks.load import Load, is_served, run_wrk
from benchmarks.worker import serve
from benchmarks.workload import SCOPE
from subactid_mcp.testing import ControlPlane


@dataclass(frozen=True)
class Measurement:
    load: Load
    resident_bytes: int
    grown_bytes: int


def measure(contender: Contender, conditions: Conditions, plane: ControlPlane) -> Measurement:
    with (
        tempfile.TemporaryDirectory(prefix="subactid-bench-") as folder,
        scratch_database(conditions.postgres_url, Path(folder)) as database_url,
    ):
        env = {
            **os.environ,
            "DJANGO_SETTINGS_MODULE": "benchmarks.servers.settings",
            "BENCH_MODULE": contender.module,
            "BENCH_APPS": ",".join(contender.apps),
            "BENCH_MIDDLEWARE": str(conditions.middleware),
            "BENCH_DATABASE_URL": database_url,
            "BENCH_ISSUER": plane.issuer,
        }
        log = Path(folder, "server.log")
        log.touch()
        try:
            return _measure(contender, conditions, plane, env, log)
        except (BenchmarkError, OSError) as error:
            tail = log.read_text()[-3000:]
            raise BenchmarkError(f"{contender.key}: {error}\nIts log ends:\n{tail}") from error


def _measure(
    contender: Contender,
    conditions: Conditions,
    plane: ControlPlane,
    env: Mapping[str, str],
    log: Path,
) -> Measurement:
    if contender.tables:
        _run_tables("prepare", contender.tables, env)
    tokens = _mint(plane, conditions, LIVE_TOKENS)
    fresh = conditions.fresh_tokens and contender.guarded
    core = conditions.load_core

    with serve(contender, conditions, env, log) as worker:
        if not is_served(worker.port, tokens[0]):
            raise BenchmarkError("a good token did not get the right answer")
        if contender.guarded:
            _check_refusals(worker.port, plane)
        warm_up = run_wrk(worker.port, tokens, seconds=WARM_UP_SECONDS, core=core)
        if fresh:
            tokens = _mint(plane, conditions, int(3 * warm_up.rate * conditions.seconds))
        before = worker.resident_bytes()
        load = run_wrk(worker.port, tokens, seconds=conditions.seconds, core=core)
        after = worker.resident_bytes()

    if fresh and load.sent > len(tokens):
        raise BenchmarkError("the fresh tokens ran out, as the warm-up was slow: is a core busy?")
    # wrk hangs up on its last calls, so those may be recorded without being answered.
    calls = range(1 + warm_up.answers + load.answers, 1 + warm_up.sent + load.sent + 1)
    if contender.guarded:
        with log.open() as lines:
            allowed = sum('"tool.call"' in line and '"allow"' in line for line in lines)
        _check_count("log lines", allowed, calls)
    if contender.tables:
        _check_count("audit rows", int(_run_tables("count", contender.tables, env)), calls)
    return Measurement(load, after, after - before)


def _mint(plane: ControlPlane, conditions: Conditions, count: int) -> list[str]:
    # The lifetime also covers the time that minting takes.
    ttl = 300 + 10 * conditions.seconds
    return [
        plane.mint(scope=SCOPE, sub=str(uuid.uuid4()), task_id=f"task_{number}", ttl=ttl)
        for number in range(count)
    ]


def _check_refusals(port: int, plane: ControlPlane) -> None:
    """A contender that checks nothing would be fast."""
    good, other_scope = plane.mint(scope=SCOPE), plane.mint(scope="other")
    bad_tokens = {
        "another scope": other_scope,
        "another audience": plane.mint(scope=SCOPE, aud="https://other.example"),
        "a wrong signature": f"{good.rpartition('.')[0]}.{other_scope.rpartition('.')[2]}",
    }
    for fault, token in bad_tokens.items():
        if is_served(port, token):
            raise BenchmarkError(f"a token with {fault} was served")


def _check_count(what: str, found: int, calls: range) -> None:
    if found not in calls:
        raise BenchmarkError(f"{found} {what} for {calls[0]} to {calls[-1]} allowed calls")


def _run_tables(action: str, module: str, env: Mapping[str, str]) -> str:
    command = [sys.executable, "-m", "benchmarks.servers.tables", action, module]
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    if done.returncode:
        raise BenchmarkError(f"could not {action} its tables:\n{done.stderr}")
    return done.stdout
