from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

from django.core.exceptions import ImproperlyConfigured

from subactid_mcp.tokens.caller import Caller

Result = dict[str, Any]


class Entry(ABC):
    """Something that an agent can call, once a policy allows it."""

    kind: str
    name: str
    #: What a list result says about it, as JSON.
    definition: dict[str, Any]
    #: The dotted path of the code behind it.
    source: str
    input_schema: dict[str, Any]
    only_reads = False
    suggested_scope: str | None = None

    @abstractmethod
    def bind(self, arguments: Mapping[str, Any], caller: Caller) -> Callable[[], Result]:
        """Validate the arguments, and return the call without making it."""


class Registry:
    def __init__(self) -> None:
        self._by_kind: defaultdict[str, dict[str, Entry]] = defaultdict(dict)

    def add(self, entry: Entry) -> None:
        if existing := self.get(entry.kind, entry.name):
            raise ImproperlyConfigured(
                f"Two {entry.kind}s are named {entry.name!r}: {existing.source} and {entry.source}."
            )
        self._by_kind[entry.kind][entry.name] = entry

    def get(self, kind: str, name: str) -> Entry | None:
        return self._by_kind[kind].get(name) if kind in self._by_kind else None

    def entries(self, kind: str = "tool") -> list[Entry]:
        """Return the entries of a kind, ordered by name."""
        return [entry for _, entry in sorted(self._by_kind[kind].items())]


registry = Registry()
