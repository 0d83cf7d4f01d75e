"""The Markdown table, and the conditions under which it holds."""

import platform
from collections.abc import Mapping
from importlib.metadata import version
from statistics import median

from benchmarks.conditions import CONNECTIONS, LIVE_TOKENS, Conditions
from benchmarks.contenders import OURS, Contender
from benchmarks.measure import Measurement

_PACKAGES = ("django", "mcp", "fastmcp", "django-mcpz", "pyjwt", "granian", "uvicorn")
_COLUMNS = (
    *("Server", "Tables", "Calls a second", "Lowest to highest", "Ours over it"),
    *("p50 ms", "p99 ms", "Memory MiB (growth)"),
)
_MIB = 1024 * 1024


def report(results: Mapping[Contender, list[Measurement]], conditions: Conditions) -> str:
    rows = [
        _COLUMNS,
        ("---", "---", *["---:"] * (len(_COLUMNS) - 2)),
        *(_row(contender, rounds, results.get(OURS)) for contender, rounds in results.items()),
    ]
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return f"{table}\n\n{_describe(conditions)}"


def _row(
    contender: Contender, rounds: list[Measurement], ours: list[Measurement] | None
) -> tuple[str, ...]:
    rates = [each.load.rate for each in rounds]
    ratio = ""
    if ours and contender is not OURS:
        ratio = f"{median(each.load.rate for each in ours) / median(rates):.2f}x"
    resident = median(each.resident_bytes for each in rounds) / _MIB
    grown = median(each.grown_bytes for each in rounds) / _MIB
    return (
        contender.title,
        "yes" if contender.tables else "no",
        f"{median(rates):,.0f}",
        f"{min(rates):,.0f} to {max(rates):,.0f}",
        ratio,
        f"{median(each.load.p50_ms for each in rounds):.1f}",
        f"{median(each.load.p99_ms for each in rounds):.1f}",
        f"{resident:.0f} ({grown:+.1f})",
    )


def _describe(conditions: Conditions) -> str:
    tokens = "no token seen twice" if conditions.fresh_tokens else f"{LIVE_TOKENS} live tokens"
    database = "PostgreSQL" if conditions.postgres_url else "SQLite in WAL mode"
    middleware = "`startproject`'s middleware" if conditions.middleware else "no middleware"
    versions = ", ".join(f"{name} {version(name)}" for name in _PACKAGES)
    return (
        f"Medians of {conditions.rounds} x {conditions.seconds} s; {CONNECTIONS} connections; "
        f"{tokens}.\nDjango: {database}, {middleware}, threads: {conditions.threads}.\n"
        f"Python {platform.python_version()} on {platform.machine()}; {versions}."
    )
