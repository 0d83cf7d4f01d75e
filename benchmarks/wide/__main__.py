"""Time every feature, small and large, beside a peer that has it, and print a Markdown table."""

import argparse
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack

from benchmarks.conditions import (
    CONNECTIONS,
    BenchmarkError,
    Conditions,
    find_cores,
    find_postgres,
    positive_integer,
    usual_threads,
)
from benchmarks.output import figure, print_report, table
from benchmarks.report import describe_setup
from benchmarks.site import new_site
from benchmarks.wide.cases import CASES, GROUPS, Case, Run
from benchmarks.wide.checks import CountingPlane, Ledger
from benchmarks.wide.measure import HEAVY_CONNECTIONS, Bench, Timing
from benchmarks.worker import serve
from benchmarks.workload import AUDIENCE


def parse_arguments() -> tuple[list[Case], Conditions]:
    parser = argparse.ArgumentParser(
        prog="scripts/bench-wide",
        description=__doc__,
        epilog="Set DATABASE_URL to a PostgreSQL server to use it in place of SQLite.",
    )
    add = parser.add_argument
    add("--only", nargs="+", choices=GROUPS, default=GROUPS, metavar="GROUP", help=" ".join(GROUPS))
    add("--seconds", type=positive_integer, default=2, help="of each measurement (2)")
    options = parser.parse_args()
    cores, postgres_url = find_cores(parser), find_postgres(parser)
    return [case for case in CASES if case.group in options.only], Conditions(
        seconds=options.seconds,
        threads=usual_threads(postgres_url),
        postgres_url=postgres_url,
        cores=cores,
    )


def measure_server(
    runs: Mapping[Run, str], conditions: Conditions, plane: CountingPlane
) -> Iterator[tuple[Run, Timing]]:
    """All the runs of one contender share a database and a worker."""
    contender, worker = next(iter(runs)).contender, None
    with new_site(contender, conditions, plane.issuer) as site, ExitStack() as stack:
        bench = Bench(site, conditions, plane, Ledger(site, plane))
        for run, title in runs.items():
            print(f"{contender.key}: {title}", end=": ", file=sys.stderr, flush=True)
            if run.traffic is None:
                timing = bench.system_check()
            elif run.way == "stdio":
                timing = bench.over_stdio(run.traffic)
            else:
                worker = worker or stack.enter_context(
                    serve(contender, conditions, site.env, site.log)
                )
                timing = bench.over_http(run.traffic, worker)
            print(_shown(run, timing), file=sys.stderr)
            yield run, timing


def measure(cases: Sequence[Case], conditions: Conditions) -> dict[Run, Timing]:
    titles: dict[Run, str] = {}
    for case in cases:
        for run in (case.ours, *case.peers):
            titles.setdefault(run, case.title)
    # The control plane's threads inherit this, which keeps them off the server's core.
    os.sched_setaffinity(0, {conditions.load_core})
    plane = CountingPlane(AUDIENCE=AUDIENCE).start(port=0)
    timings: dict[Run, Timing] = {}
    try:
        for contender in dict.fromkeys(run.contender for run in titles):
            runs = {run: title for run, title in titles.items() if run.contender == contender}
            try:
                timings.update(measure_server(runs, conditions, plane))
            except BenchmarkError as error:
                print(f"failed\n{error}", file=sys.stderr)
    finally:
        plane.stop()
    return timings


def _shown(run: Run, timing: Timing | None) -> str:
    if timing is None:
        return "failed"
    if run.way == "check":
        return f"{figure(timing.seconds * 1000)} ms"
    return f"{figure(1 / timing.seconds)}/s"


def _rows(case: Case, timings: Mapping[Run, Timing]) -> Iterator[list[str]]:
    ours = timings.get(case.ours)
    title = f"{case.title} ({ours.note})" if ours and ours.note else case.title
    for run in case.peers:
        peer = timings.get(run)
        ratio = f"{peer.seconds / ours.seconds:.2f}x" if ours and peer else ""
        shown = f"{run.title or run.contender.title}: {_shown(run, peer)}"
        yield [title, _shown(case.ours, ours), shown, ratio]


def main() -> None:
    cases, conditions = parse_arguments()
    timings: dict[Run, Timing] = {}

    def report() -> str:
        timings.update(measure(cases, conditions))
        rows = (row for case in cases for row in _rows(case, timings))
        return (
            f"{table(['Case', 'Ours', 'Peer', 'Ratio'], rows)}\n\n"
            f"Above 1x, ours is faster. One run of {conditions.seconds} s on {CONNECTIONS} "
            f"connections; for the largest sizes, twice that time on {HEAVY_CONNECTIONS}.\n"
            f"{describe_setup(conditions)}"
        )

    print_report(report)
    if any(run not in timings for case in cases for run in (case.ours, *case.peers)):
        sys.exit("A server failed a check. That case and its later ones have no figure.")


if __name__ == "__main__":
    main()
