"""The one call that every contender serves, and its right answer."""

import json
from dataclasses import asdict, dataclass

AUDIENCE = "https://jira.internal"
TOOL = "search"
SCOPE = "jira:read"
PROTOCOL_VERSION = "2026-07-28"
QUERY = "login"


@dataclass
class Issue:
    key: str
    summary: str


def find_issue(query: str) -> Issue:
    return Issue(key="PROJ-1", summary=f"Trouble with {query}")


ANSWER = asdict(find_issue(QUERY))
HEADERS = {
    "Content-Type": "application/json",
    "Accept": "application/json, text/event-stream",
    "MCP-Protocol-Version": PROTOCOL_VERSION,
    "Mcp-Method": "tools/call",
    "Mcp-Name": TOOL,
}
BODY = json.dumps(
    {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {
            "name": TOOL,
            "arguments": {"query": QUERY},
            "_meta": {
                "io.modelcontextprotocol/protocolVersion": PROTOCOL_VERSION,
                "io.modelcontextprotocol/clientCapabilities": {},
            },
        },
    }
)
