"""Runs a handler as Django runs a view."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar

from asgiref.sync import async_to_sync

from subactid_mcp.registry.errors import Interruption, ToolError

T = TypeVar("T")


async def _awaited(awaitable: Awaitable[T]) -> T:
    try:
        return await awaitable
    except BaseExceptionGroup as group:
        # A TaskGroup wraps what its tasks raise, which would hide a ToolError's text.
        if all(isinstance(error, ToolError | Interruption) for error in group.exceptions):
            raise group.exceptions[0] from None
        raise


def call(function: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
    """Call a sync or async function. The async ORM comes back to this thread and connection."""
    value = function(**arguments)
    return async_to_sync(_awaited)(value) if inspect.isawaitable(value) else value
