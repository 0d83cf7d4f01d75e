"""The official SDK's server: stateless, answering in JSON, with a PyJWT verifier."""

from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

from benchmarks.servers import peer_guard
from benchmarks.workload import Issue, find_issue


class PyJWTVerifier:
    async def verify_token(self, token: str) -> AccessToken | None:
        if (claims := peer_guard.verify(token)) is None:
            return None
        return AccessToken(
            token=token,
            client_id=claims["client_id"],
            scopes=peer_guard.scopes_of(claims),
            expires_at=claims["exp"],
            claims=claims,
        )


def make_server() -> MCPServer:
    auth = {"issuer_url": peer_guard.ISSUER, "resource_server_url": None}
    return MCPServer(
        "bench",
        token_verifier=PyJWTVerifier(),
        auth=AuthSettings.model_validate(auth),
        log_level="WARNING",
    )


def check_scope() -> None:
    token = get_access_token()
    if not (token and token.claims and peer_guard.allow_call(token.claims)):
        raise ToolError("insufficient_scope")


server = make_server()


# Async, because a sync tool would pay for a hop to a thread.
@server.tool()
async def search(query: str) -> Issue:
    """Find an issue."""
    check_scope()
    return find_issue(query)


app = server.streamable_http_app(stateless_http=True, json_response=True)
