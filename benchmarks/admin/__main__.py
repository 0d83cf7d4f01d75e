"""Time the admin at several sizes of audit log: on SQLite, or on DATABASE_URL's PostgreSQL.

Each size gets a scratch database. The database that DATABASE_URL names is not written.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.admin.report import Figures, report
from benchmarks.admin.steps import in_new_process
from benchmarks.conditions import BenchmarkError
from benchmarks.database import scratch_database

# Below this, a common value no longer fills a page.
_LEAST_SIZE = 5000


def _size(text: str) -> int:
    if not text.isdecimal() or int(text) < _LEAST_SIZE:
        raise argparse.ArgumentTypeError(f"must be a whole number, {_LEAST_SIZE} or more")
    return int(text)


def _measure(size: int, postgres_url: str | None) -> Figures:
    with (
        tempfile.TemporaryDirectory() as folder,
        scratch_database(postgres_url, Path(folder)) as database_url,
    ):
        seconds = in_new_process("prepare", size, database_url)
        print(f"Filled {size:,} events in {seconds:.1f} s. Measuring ...", file=sys.stderr)
        return in_new_process("measure", size, database_url)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench-admin", description=__doc__)
    parser.add_argument(
        "--sizes",
        type=_size,
        nargs="+",
        default=[10_000, 1_000_000],
        metavar="EVENTS",
        help="10000 1000000 by default",
    )
    sizes = sorted(set(parser.parse_args().sizes))
    url = os.environ.get("DATABASE_URL", "")
    postgres_url = url if url.startswith("postgres") else None
    try:
        results = {size: _measure(size, postgres_url) for size in sizes}
        print(report(results, "PostgreSQL" if postgres_url else "SQLite in WAL mode"))
    except BenchmarkError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
