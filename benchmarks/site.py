"""What a contender runs in: its environment, a new database and a log file."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.conditions import BenchmarkError, Conditions
from benchmarks.contenders import Contender
from benchmarks.database import scratch_database


@dataclass(frozen=True)
class Site:
    contender: Contender
    env: Mapping[str, str]
    log: Path

    def tables(self, action: str) -> str:
        command = [sys.executable, "-m", "benchmarks.servers.tables", action, self.contender.tables]
        done = subprocess.run(command, env=self.env, capture_output=True, text=True, check=False)
        if done.returncode:
            raise BenchmarkError(f"could not {action} its tables:\n{done.stderr}")
        return done.stdout

    def allowed_lines(self) -> int:
        with self.log.open() as lines:
            return sum('"decision":"allow"' in line for line in lines)


@contextmanager
def new_site(contender: Contender, conditions: Conditions, issuer: str) -> Iterator[Site]:
    with (
        tempfile.TemporaryDirectory(prefix="subactid-bench-") as folder,
        scratch_database(conditions.postgres_url, Path(folder)) as database_url,
    ):
        env = {
            **os.environ,
            "DJANGO_SETTINGS_MODULE": "benchmarks.servers.settings",
            "BENCH_MODULE": contender.module,
            "BENCH_APPS": ",".join(contender.apps),
            "BENCH_ASGI": str(contender.asgi),
            "BENCH_MIDDLEWARE": str(conditions.middleware),
            "BENCH_DATABASE_URL": database_url,
            "BENCH_ISSUER": issuer,
            **dict(contender.env),
        }
        site = Site(contender, env, Path(folder, "server.log"))
        site.log.touch()
        try:
            if contender.tables:
                site.tables("prepare")
            yield site
        except (BenchmarkError, OSError) as error:
            tail = site.log.read_text()[-3000:]
            raise BenchmarkError(f"{contender.key}: {error}\nIts log ends:\n{tail}") from error
