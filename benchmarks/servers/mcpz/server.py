"""django-mcpz with PyJWT as its `auth`, and the decision as the tool's `permission`."""

from collections.abc import Callable, Mapping
from typing import Any

import msgspec
from django.http import HttpRequest, HttpResponse
from django_mcpz.server import MCPServer

from benchmarks.servers import peer_guard
from benchmarks.workload import Issue, find_issue


class SearchParams(msgspec.Struct):
    query: str


def authenticate(request: HttpRequest) -> HttpResponse | None:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    request.claims = peer_guard.verify(token) if scheme.lower() == "bearer" else None
    if request.claims is None:
        return HttpResponse(status=401, headers={"WWW-Authenticate": "Bearer"})
    return None


def make_server(allow_call: Callable[[Mapping[str, Any]], bool]) -> MCPServer:
    server = MCPServer(name="bench", version="1", auth=authenticate)

    @server.tool(
        description="Find an issue.", permission=lambda request: allow_call(request.claims)
    )
    def search(request: HttpRequest, params: SearchParams) -> Issue:
        return find_issue(params.query)

    return server
