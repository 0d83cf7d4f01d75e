"""The Markdown table, and the conditions under which it holds."""

import platform
from collections.abc import Mapping
from importlib.metadata import version
from statistics import median

from benchmarks.conditions import CONNECTIONS, LIVE_TOKENS, Conditions
from benchmarks.contenders import OURS, Contender
from benchmarks.measure import Measurement
from benchmarks.output import table

_PACKAGES = ("django", "mcp", "fastmcp", "django-mcpz", "pyjwt", "granian", "uvicorn")
_COLUMNS = (
    *("Server", "Tables", "Calls a second", "Lowest to highest", "Ours over it"),
    *("p50 ms", "p99 ms", "Calls", "MiB a worker, start to end"),
)
_MIB = 1024 * 1024


def report(results: Mapping[Contender, list[Measurement]], conditions: Conditions) -> str:
    rows = (_row(contender, rounds, results.get(OURS)) for contender, rounds in results.items())
    return f"{table(_COLUMNS, rows, labels=2)}\n\n{_describe(conditions)}"


def _row(
    contender: Contender, rounds: list[Measurement], ours: list[Measurement] | None
) -> tuple[str, ...]:
    rates = [each.load.rate for each in rounds]
    ratio = ""
    if ours and contender is not OURS:
        ratio = f"{median(each.load.rate for each in ours) / median(rates):.2f}x"
    start = median(each.start_bytes for each in rounds) / _MIB
    end = median(each.end_bytes for each in rounds) / _MIB
    return (
        contender.title,
        "yes" if contender.tables else "no",
        f"{median(rates):,.0f}",
        f"{min(rates):,.0f} to {max(rates):,.0f}",
        ratio,
        f"{median(each.load.p50_ms for each in rounds):.1f}",
        f"{median(each.load.p99_ms for each in rounds):.1f}",
        f"{median(each.load.answers for each in rounds):,.0f}",
        f"{start:.1f} to {end:.1f}",
    )


def _describe(conditions: Conditions) -> str:
    tokens = "no token seen twice" if conditions.fresh_tokens else f"{LIVE_TOKENS} live tokens"
    length = f"{conditions.seconds} s"
    if conditions.least_calls > 1:
        length = f"{conditions.least_calls:,} calls or more"
    return (
        f"Medians of {conditions.rounds} x {length}; {CONNECTIONS} connections; {tokens}.\n"
        f"{describe_setup(conditions)}"
    )


def describe_setup(conditions: Conditions) -> str:
    cores = conditions.server_cores
    wrk = "shared with wrk" if conditions.load_core in cores else "with wrk on another"
    middleware = "`startproject`'s middleware" if conditions.middleware else "no middleware"
    versions = ", ".join(f"{name} {version(name)}" for name in _PACKAGES)
    return (
        f"Workers: {conditions.workers}; their cores: {len(cores)}, {wrk}.\n"
        f"Django: {conditions.database}, {middleware}, threads: {conditions.threads}.\n"
        f"Python {platform.python_version()} on {platform.machine()}; {versions}."
    )
