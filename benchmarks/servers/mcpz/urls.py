"""django-mcpz with the scope in code, and no tables."""

from django.urls import path

from benchmarks.servers import peer_guard
from benchmarks.servers.mcpz.server import make_server

urlpatterns = [path("mcp", make_server(peer_guard.allow_call))]
