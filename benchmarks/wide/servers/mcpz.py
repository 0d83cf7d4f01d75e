"""django-mcpz with PyJWT, and no tables. It has tools, but no resources, prompts or streams."""

import inspect
from collections.abc import Callable
from typing import Any

import msgspec
from django.http import HttpRequest
from django.urls import path
from django_mcpz.server import MCPServer, ToolError

from benchmarks.servers import peer_guard
from benchmarks.servers.mcpz.server import authenticate
from benchmarks.wide import handlers

server = MCPServer(name="bench", version="1", auth=authenticate)


def _register(name: str, handler: Callable[..., Any]) -> None:
    signature = inspect.signature(handler)
    fields = [
        (each.name, each.annotation, *([] if each.default is each.empty else [each.default]))
        for each in signature.parameters.values()
    ]
    params_type = msgspec.defstruct("Params", fields)

    @server.tool(name=name, description=handler.__doc__)
    def run(request: HttpRequest, params: params_type) -> signature.return_annotation:
        if not peer_guard.allow_call(request.claims):
            raise ToolError("insufficient_scope")
        return handler(**msgspec.structs.asdict(params))


for name, handler in handlers.TOOLS.items():
    _register(name, handler)

urlpatterns = [path("mcp", server)]
