from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def counting(stream: Any, verb: str) -> Iterator[Callable[[int], None]]:
    """Give a function that adds to a running count of events, shown only on a terminal."""
    total, shown = 0, stream.isatty()

    def write(text: str) -> None:
        if shown:
            stream.write(f"\x1b[K{text}\r", style_func=str, ending="")
            stream.flush()

    def advance(events: int) -> None:
        nonlocal total
        total += events
        write(f"{verb} {total:,} events")

    try:
        yield advance
    finally:
        write("")
