"""The Markdown tables."""

import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version

from benchmarks.conditions import BenchmarkError
from benchmarks.output import across, table


@dataclass
class Figures:
    """What one size of log measured, by page or by name."""

    rows: dict[str, int | None] = field(default_factory=dict)
    ours_ms: dict[str, float] = field(default_factory=dict)
    stock_ms: dict[str, float] = field(default_factory=dict)
    other: dict[str, float] = field(default_factory=dict)


def _page_row(name: str, logs: Sequence[Figures]) -> list[str]:
    if len(counts := {log.rows[name] for log in logs}) > 1:
        raise BenchmarkError(f"{name} lists {counts} events at these sizes: not like for like.")
    rows, largest = counts.pop(), logs[-1]
    stock = ["", ""]
    if stock_ms := largest.stock_ms.get(name):
        stock = [f"{stock_ms:,.0f}", f"{stock_ms / largest.ours_ms[name]:.1f}x"]
    ours = across([log.ours_ms[name] for log in logs])
    return [name, "" if rows is None else str(rows), *ours, *stock]


def report(results: Mapping[int, Figures], database: str) -> str:
    sizes, logs = [f"{size:,}" for size in results], list(results.values())
    columns = ["Page", "Rows", *(f"ms at {size}" for size in sizes), "Growth"]
    pages = table(
        [*columns, f"Stock ms at {sizes[-1]}", "Stock over ours"],
        (_page_row(name, logs) for name in logs[0].rows),
    )
    other = table(
        ["Events in the log", *sizes, "Growth"],
        ([name, *across([log.other[name] for log in logs])] for name in logs[0].other),
    )
    return (
        f"{pages}\n\n{other}\n\n"
        "Pages are medians through Django's test client; exports run once. Each insert commits.\n"
        "The overview and the tool list count a time range, which is busier in a larger log.\n"
        f"{database}; Django {version('django')}; "
        f"Python {platform.python_version()} on {platform.machine()}."
    )
