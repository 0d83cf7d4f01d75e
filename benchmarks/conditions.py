"""What is the same for every contender in a run."""

import argparse
import os
import shutil
from dataclasses import dataclass

LIVE_TOKENS = 200
CONNECTIONS = 16
WARM_UP_SECONDS = 1


class BenchmarkError(Exception):
    """The run would not measure what it claims to, so it gives no figures."""


@dataclass(frozen=True, kw_only=True)
class Conditions:
    seconds: int
    rounds: int = 1
    threads: int
    workers: int = 1
    fresh_tokens: bool = False
    middleware: bool = True
    least_calls: int = 1
    postgres_url: str | None
    cores: tuple[int, ...]

    @property
    def server_cores(self) -> tuple[int, ...]:
        """One for each worker. With no core to spare, they share the first with wrk."""
        return self.cores[-self.workers :]

    @property
    def load_core(self) -> int:
        return self.cores[0]

    @property
    def database(self) -> str:
        return database_title(self.postgres_url)


def database_title(postgres_url: str | None) -> str:
    return "PostgreSQL" if postgres_url else "SQLite in WAL mode"


def usual_threads(postgres_url: str | None) -> int:
    return 8 if postgres_url else 1


def positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number, 1 or more, not {text!r}")
    return int(text)


def find_cores(parser: argparse.ArgumentParser) -> tuple[int, ...]:
    if not (shutil.which("wrk") and shutil.which("taskset")):
        parser.error("needs Linux, with wrk and taskset on PATH (apt install wrk util-linux)")
    cores = tuple(sorted(os.sched_getaffinity(0)))
    if len(cores) < 2:
        parser.error("needs two cores: one for the server and one for wrk")
    return cores


def find_postgres(parser: argparse.ArgumentParser) -> str | None:
    url = os.environ.get("DATABASE_URL", "")
    if url.startswith(("postgres://", "postgresql://")):
        return url
    if url and not url.startswith("sqlite:"):
        parser.error("DATABASE_URL must start with postgres://, postgresql:// or sqlite:")
    return None
