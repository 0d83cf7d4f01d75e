"""Runs a measurement on a filled scratch log of each size that the command line names."""

import argparse
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from benchmarks.admin.steps import in_new_process
from benchmarks.conditions import database_title, find_postgres
from benchmarks.database import scratch_database
from benchmarks.output import print_report

T = TypeVar("T")

# Below this, a common value no longer fills a page.
_LEAST_SIZE = 5000


def _size(text: str) -> int:
    if not text.isdecimal() or int(text) < _LEAST_SIZE:
        raise argparse.ArgumentTypeError(f"must be a whole number, {_LEAST_SIZE} or more")
    return int(text)


def at_each_size(
    parser: argparse.ArgumentParser,
    usual: list[int],
    measure: Callable[[int, str], T],
    report: Callable[[Mapping[int, T], str], str],
) -> None:
    parser.add_argument(
        "--sizes", type=_size, nargs="+", default=usual, metavar="EVENTS", help=f"default: {usual}"
    )
    sizes, postgres_url = sorted(set(parser.parse_args().sizes)), find_postgres(parser)

    def at(size: int) -> T:
        with (
            tempfile.TemporaryDirectory() as folder,
            scratch_database(postgres_url, Path(folder)) as database_url,
        ):
            seconds = in_new_process("prepare", size, database_url)
            print(f"Filled {size:,} events in {seconds:.1f} s. Measuring ...", file=sys.stderr)
            return measure(size, database_url)

    print_report(lambda: report({size: at(size) for size in sizes}, database_title(postgres_url)))
