"""The `tool` decorator."""

import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any, TypedDict, TypeVar, Unpack, overload

from django.core.exceptions import ImproperlyConfigured

from subactid_mcp.registry import running
from subactid_mcp.registry.entries import Entry, Result, registry
from subactid_mcp.registry.errors import UnusableHandler
from subactid_mcp.tokens.caller import Caller
from subactid_mcp.transactions import atomic_like_a_view

F = TypeVar("F", bound=Callable[..., Any])

# What every client accepts; the specification allows more.
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_HINTS = {
    "read_only": "readOnlyHint",
    "destructive": "destructiveHint",
    "idempotent": "idempotentHint",
    "open_world": "openWorldHint",
}


class ToolOptions(TypedDict, total=False):
    name: str
    title: str
    description: str
    scope: str
    read_only: bool
    destructive: bool
    idempotent: bool
    open_world: bool


class FunctionTool(Entry):
    kind = "tool"

    def __init__(self, function: Callable[..., Any], options: Mapping[str, Any]) -> None:
        # Imported here: a site with no tools should not pay for pydantic.
        from subactid_mcp.registry.results import Output, as_json
        from subactid_mcp.registry.signatures import Signature

        self.name = options.get("name", function.__name__)
        if unknown := options.keys() - ToolOptions.__annotations__.keys():
            raise UnusableHandler(f"there is no option {min(unknown)!r}")
        if not _NAME.fullmatch(self.name):
            raise UnusableHandler(f"its name {self.name!r} must be 1 to 64 of A-Z a-z 0-9 _ -")
        self.source = f"{function.__module__}.{function.__qualname__}"
        self.suggested_scope = options.get("scope")
        self._function = function
        self._signature = Signature(function)
        self._output = Output(self._signature.returns)
        self.input_schema = as_json(self._signature.schema)
        self.only_reads = bool(options.get("read_only"))
        definition = {
            "name": self.name,
            "title": str(options.get("title", "")),
            "description": str(options.get("description", inspect.getdoc(function) or "")),
            "inputSchema": self._signature.schema,
            "outputSchema": self._output.schema,
            "annotations": {hint: options[key] for key, hint in _HINTS.items() if key in options},
        }
        self.definition = as_json({key: value for key, value in definition.items() if value})

    def bind(self, arguments: Mapping[str, Any], caller: Caller) -> Callable[[], Result]:
        values = self._signature.validate(arguments)
        values.update(dict.fromkeys(self._signature.injected, caller))

        def work() -> Result:
            # Converted inside the transaction: a result that cannot be sent is a failure.
            return self._output.convert(running.call(self._function, values))

        return lambda: atomic_like_a_view(self._function, work)


@overload
def tool(function: F, /, **options: Unpack[ToolOptions]) -> F: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[F], F]: ...
def tool(function: F | None = None, /, **options: Unpack[ToolOptions]) -> F | Callable[[F], F]:
    """Register a function as a tool, and return it unchanged. It is refused until allowed."""

    def register(function: F) -> F:
        try:
            if not inspect.isroutine(function):
                raise UnusableHandler("it is not a function. Options are keywords: name=...")
            entry = FunctionTool(function, options)
        except Exception as error:
            label = getattr(function, "__qualname__", repr(function))
            raise ImproperlyConfigured(f"{label} cannot be a tool: {error}") from error
        registry.add(entry)
        return function

    return register if function is None else register(function)
