"""Seeded text and records, so that a server and its checker make the same ones."""

from dataclasses import dataclass
from functools import cache
from random import Random

_WORDS = (
    *("login", "fails", "after", "the", "upgrade", "timeout", "invoice", "export", "when", "a"),
    *("customer", "retries", "webhook", "dashboard", "is", "empty", "on", "mobile", "since", "500"),
    *("Zürich", "café", "請求書", "ошибка", "🙂", '"quoted"', "C:\\logs", "<b>", "done.\n", "v2.4"),
)
_WORD_BYTES = sum(len(word.encode()) + 1 for word in _WORDS) / len(_WORDS)
_ROW_BYTES = 125


@dataclass
class Row:
    id: int
    title: str
    hours: float
    done: bool
    labels: list[str]


@cache
def prose(size: int, seed: int) -> str:
    """About `size` bytes, with the accents, quotes and line ends that JSON has to work on."""
    return " ".join(Random(seed).choices(_WORDS, k=round(size / _WORD_BYTES)))


@cache
def rows(size: int, seed: int) -> list[Row]:
    """About `size` bytes as JSON."""
    random = Random(seed)
    return [
        Row(
            id=random.randrange(10**6),
            title=" ".join(random.choices(_WORDS, k=random.randint(2, 9))),
            hours=random.randrange(400) / 4,
            done=random.random() < 0.5,
            labels=random.sample(_WORDS, random.randrange(4)),
        )
        for _ in range(size // _ROW_BYTES)
    ]


def ticket(number: int) -> dict[str, object]:
    return {
        "id": number,
        "title": prose(50, number),
        "body": prose(100 + number % 7 * 100, number),
        "priority": number % 5,
    }
