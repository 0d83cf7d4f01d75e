"""Time a guarded tools/call beside other Python MCP servers, and print a Markdown table."""

import argparse
import os
import shutil
import signal
import sys

import psycopg

from benchmarks.conditions import BenchmarkError, Conditions
from benchmarks.contenders import CONTENDERS, Contender
from benchmarks.measure import Measurement, measure
from benchmarks.report import report
from benchmarks.workload import AUDIENCE
from subactid_mcp.testing import ControlPlane


def positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number, 1 or more, not {text!r}")
    return int(text)


def parse_arguments() -> tuple[list[Contender], Conditions]:
    keys = [contender.key for contender in CONTENDERS]
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description=__doc__,
        epilog="Set DATABASE_URL to a PostgreSQL server to use it in place of SQLite.",
    )
    add = parser.add_argument
    add("--only", nargs="+", choices=keys, default=keys, metavar="NAME", help=" ".join(keys))
    add("--seconds", type=positive_integer, default=10, help="of each measurement (10)")
    add("--rounds", type=positive_integer, default=3, help="measurements of each contender (3)")
    add("--threads", type=positive_integer, help="for Django (1 on SQLite, 4 on PostgreSQL)")
    add("--fresh-tokens", action="store_true", help="send no token twice")
    add("--no-middleware", action="store_true", help="run Django with an empty MIDDLEWARE")
    options = parser.parse_args()

    if not (shutil.which("wrk") and shutil.which("taskset")):
        parser.error("needs Linux, with wrk and taskset on PATH (apt install wrk util-linux)")
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        parser.error("needs two cores: one for the server and one for wrk")
    url = os.environ.get("DATABASE_URL", "")
    postgres_url = url if url.startswith(("postgres://", "postgresql://")) else None
    if url and not postgres_url and not url.startswith("sqlite:"):
        parser.error("DATABASE_URL must start with postgres://, postgresql:// or sqlite:")

    return [contender for contender in CONTENDERS if contender.key in options.only], Conditions(
        seconds=options.seconds,
        rounds=options.rounds,
        threads=options.threads or (4 if postgres_url else 1),
        fresh_tokens=options.fresh_tokens,
        middleware=not options.no_middleware,
        postgres_url=postgres_url,
        server_core=cores[-1],
        load_core=cores[0],
    )


def run(contenders: list[Contender], conditions: Conditions) -> dict[Contender, list[Measurement]]:
    results: dict[Contender, list[Measurement]] = {contender: [] for contender in contenders}
    plane = ControlPlane(AUDIENCE=AUDIENCE).start(port=0)
    try:
        for number in range(conditions.rounds):
            # Each round starts one contender later, so that drift favours none of them.
            first = number % len(contenders)
            for contender in contenders[first:] + contenders[:first]:
                measurement = measure(contender, conditions, plane)
                results[contender].append(measurement)
                progress = f"{contender.key}: {measurement.load.rate:,.0f} calls a second"
                print(f"round {number + 1}, {progress}", file=sys.stderr)
    finally:
        plane.stop()
    return results


def main() -> None:
    contenders, conditions = parse_arguments()
    # Stop the worker and drop its database when terminated, as on Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        print(report(run(contenders, conditions), conditions))
    except (BenchmarkError, psycopg.Error) as error:
        sys.exit(f"No figures. {error}")
    except KeyboardInterrupt:
        sys.exit("No figures. Interrupted.")


if __name__ == "__main__":
    main()
