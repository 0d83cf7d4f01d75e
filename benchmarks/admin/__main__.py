"""Time the admin at several sizes of audit log: on SQLite, or on DATABASE_URL's PostgreSQL.

Each size gets a scratch database. The database that DATABASE_URL names is not written.
"""

import argparse
from functools import partial

from benchmarks.admin.report import report
from benchmarks.admin.sizes import at_each_size
from benchmarks.admin.steps import in_new_process


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench-admin", description=__doc__)
    at_each_size(parser, [10_000, 1_000_000], partial(in_new_process, "measure"), report)


if __name__ == "__main__":
    main()
