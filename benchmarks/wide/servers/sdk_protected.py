"""The official SDK's server behind `protect`."""

import django
from mcp.server.mcpserver import MCPServer

from benchmarks.wide import handlers
from benchmarks.wide.servers.sdk_handlers import register
from subactid_mcp import protect

django.setup()
# Only now, or the site would register the same name.
handlers.TOOLS["search"] = handlers.search

server = protect(register(MCPServer("bench", log_level="WARNING")))
app = server.streamable_http_app(stateless_http=True, json_response=True)
