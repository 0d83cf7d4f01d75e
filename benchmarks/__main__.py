"""Time a guarded tools/call beside other Python MCP servers, and print a Markdown table."""

import argparse
import sys

from benchmarks.conditions import (
    Conditions,
    find_cores,
    find_postgres,
    positive_integer,
    usual_threads,
)
from benchmarks.contenders import CONTENDERS, Contender
from benchmarks.measure import Measurement, measure
from benchmarks.output import print_report
from benchmarks.report import report
from benchmarks.workload import AUDIENCE
from subactid_mcp.testing import ControlPlane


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
    add("--threads", type=positive_integer, help="for Django (1 on SQLite, 8 on PostgreSQL)")
    add("--workers", type=positive_integer, default=1, help="of each server, a core each (1)")
    add(
        "--calls",
        type=positive_integer,
        default=1,
        help="keep loading each server until it has answered this many, to watch its memory",
    )
    add("--fresh-tokens", action="store_true", help="send no token twice")
    add("--no-middleware", action="store_true", help="run Django with an empty MIDDLEWARE")
    options = parser.parse_args()

    cores, postgres_url = find_cores(parser), find_postgres(parser)
    return [contender for contender in CONTENDERS if contender.key in options.only], Conditions(
        seconds=options.seconds,
        rounds=options.rounds,
        threads=options.threads or usual_threads(postgres_url),
        workers=options.workers,
        least_calls=options.calls,
        fresh_tokens=options.fresh_tokens,
        middleware=not options.no_middleware,
        postgres_url=postgres_url,
        cores=cores,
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
    print_report(lambda: report(run(contenders, conditions), conditions))


if __name__ == "__main__":
    main()
