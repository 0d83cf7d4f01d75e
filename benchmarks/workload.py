"""Requests, and the one call that every contender serves, with its right answer."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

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


@dataclass(frozen=True)
class Request:
    headers: Mapping[str, str]
    body: bytes = b""
    method: str = "POST"
    path: str = "/mcp"


def mcp_request(
    token: str, method: str, params: Mapping[str, Any], version: str = PROTOCOL_VERSION
) -> Request:
    headers = {
        "Authorization": f"Bearer {token}",
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
        "MCP-Protocol-Version": version,
    }
    if version == PROTOCOL_VERSION:
        headers["Mcp-Method"] = method
        if name := params.get("name") or params.get("uri"):
            headers["Mcp-Name"] = name
        meta = {
            "io.modelcontextprotocol/protocolVersion": version,
            "io.modelcontextprotocol/clientCapabilities": {},
        }
        params = {**params, "_meta": {**meta, **params.get("_meta", {})}}
    return Request(headers, encode({"id": 1, "method": method, "params": params}))


def encode(message: Mapping[str, Any]) -> bytes:
    return json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False).encode()


def search_request(token: str) -> Request:
    return mcp_request(token, "tools/call", {"name": TOOL, "arguments": {"query": QUERY}})


def holds(result: Mapping[str, Any], answer: object) -> bool:
    """Whether a tool's result is this answer, both as structure and as text."""
    return (
        not result.get("isError")
        and result.get("structuredContent") == answer
        and json.loads(result["content"][0]["text"]) == answer
    )
