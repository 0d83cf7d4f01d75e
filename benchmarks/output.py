"""A run ends in a Markdown table, or in the reason why it has none."""

import signal
import sys
from collections.abc import Callable, Iterable, Sequence

import psycopg

from benchmarks.conditions import BenchmarkError


def table(columns: Sequence[str], rows: Iterable[Sequence[str]], *, labels: int = 1) -> str:
    """The first `labels` columns are text, and the others figures."""
    lines = [columns, ["---"] * labels + ["---:"] * (len(columns) - labels), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"


def across(figures: Sequence[float]) -> list[str]:
    """A cell for each size, and one for the growth from the first to the last."""
    return [*map(figure, figures), f"{figures[-1] / figures[0]:.2f}x"]


def print_report(measure: Callable[[], str]) -> None:
    # Stop the worker and drop its database when terminated, as on Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        print(measure())
    except (BenchmarkError, psycopg.Error) as error:
        sys.exit(f"No figures. {error}")
    except KeyboardInterrupt:
        sys.exit("No figures. Interrupted.")
