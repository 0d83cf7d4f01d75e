"""Puts the handlers on a server of the official SDK."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from mcp.server.mcpserver import Context, MCPServer

from benchmarks.wide import handlers


def register(server: MCPServer, check: Callable[[], None] = lambda: None) -> MCPServer:
    def checked(handler: Callable[..., Any]) -> Callable[..., Any]:
        # Async, because a sync handler would pay for a hop to a thread.
        @wraps(handler)
        async def run(**arguments: Any) -> Any:
            check()
            return handler(**arguments)

        return run

    async def reindex(steps: int, context: Context) -> handlers.Receipt:
        """Rebuild the index."""
        check()
        for step in range(1, steps + 1):
            await context.report_progress(step, steps, f"Batch {step}")
        return handlers.Receipt(steps)

    for name, handler in handlers.TOOLS.items():
        server.tool(name=name)(checked(handler))
    for number, (uri, handler) in enumerate(handlers.RESOURCES.items()):
        server.resource(uri, name=f"page_{number}")(checked(handler))
    for name, handler in handlers.PROMPTS.items():
        server.prompt(name=name)(checked(handler))
    if handlers.HAS_FEATURES:
        server.tool()(reindex)
    return server
