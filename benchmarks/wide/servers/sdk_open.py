"""The official SDK's server with no guard, over HTTP or, as a script, over stdio."""

from mcp.server.mcpserver import MCPServer

from benchmarks.wide.servers.sdk_handlers import register

server = register(MCPServer("bench", log_level="WARNING"))
app = server.streamable_http_app(stateless_http=True, json_response=True)

if __name__ == "__main__":
    server.run("stdio")
