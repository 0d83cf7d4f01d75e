"""What every server serves. Its environment says which parts, and how many."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from benchmarks.wide import samples
from benchmarks.wide.samples import Row
from benchmarks.workload import Issue, find_issue

Handlers = dict[str, Callable[..., Any]]

TICKETS = 1000


@dataclass
class Document:
    text: str


@dataclass
class Sheet:
    rows: list[Row]


@dataclass
class Receipt:
    received: int


def search(query: str) -> Issue:
    """Find an issue."""
    return find_issue(query)


def put_text(text: str) -> Receipt:
    """Store a document."""
    return Receipt(len(text))


def put_objects(rows: list[Row]) -> Receipt:
    """Store a sheet."""
    return Receipt(sum(row.id for row in rows))


def get_text(size: int, seed: int) -> Document:
    """Fetch a document."""
    return Document(samples.prose(size, seed))


def get_objects(size: int, seed: int) -> Sheet:
    """Fetch a sheet."""
    return Sheet(samples.rows(size, seed))


def browse(project: str, state: Literal["open", "closed"] = "open", limit: int = 20) -> Sheet:
    """List a project's work, newest first. Closed work is left out unless it is asked for."""
    return Sheet(samples.rows(1000, len(project + state))[:limit])


def page(key: str) -> str:
    """A page of the wiki."""
    return f"# {key}\n{samples.prose(1000, len(key))}"


def triage(report: str, tone: str = "kind") -> str:
    """Triage a report."""
    return f"Suggest a priority, in a {tone} tone, for this report: {report}"


def tool_name(number: int) -> str:
    return f"{('issues', 'billing', 'wiki', 'deploys', 'people')[number % 5]}_action_{number}"


def template(number: int) -> str:
    shapes = (
        "wiki://space{}/{{key}}",
        "repo://team/project{}/files/{{key}}",
        "crm{}://{{key}}/card",
    )
    return shapes[number % len(shapes)].format(number)


def _count(name: str) -> int:
    return int(os.environ.get(name, 0))


FEATURES = (search, put_text, put_objects, get_text, get_objects)
HAS_FEATURES = bool(_count("BENCH_FEATURES"))
_SHAPES = (*FEATURES, browse)

TOOLS: Handlers = {tool_name(n): _SHAPES[n % len(_SHAPES)] for n in range(_count("BENCH_TOOLS"))}
RESOURCES: Handlers = {template(number): page for number in range(_count("BENCH_TEMPLATES"))}
PROMPTS: Handlers = {}
if HAS_FEATURES:
    TOOLS |= {handler.__name__: handler for handler in FEATURES}
    PROMPTS["triage"] = triage
