"""A small MCP client that goes through Django's test client, and so the whole guard."""

import itertools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from django import test
from django.conf import settings
from django.urls import reverse

from subactid_mcp.registry import registry

_FIRST_MODERN_VERSION = "2026-07-28"


@dataclass(frozen=True)
class Result:
    """One answer. `response` is Django's; `body` is its JSON, or `None` if it has no body."""

    status: int
    body: Any
    response: Any
    #: The progress and log messages that came before the answer.
    notifications: Sequence[Any] = ()

    @property
    def is_error(self) -> bool:
        """Whether the request was refused or failed, at any level."""
        return self.status >= 300 or "error" in self._body or bool(self._result.get("isError"))

    @property
    def reason(self) -> str | None:
        """Why the guard refused, if it did."""
        meta = self._result.get("_meta", {})
        error = self._body.get("error")
        holder = error.get("data", {}) if isinstance(error, dict) else self._body
        reason: str | None = holder.get("reason", meta.get("subactid/reason"))
        return reason

    @property
    def text(self) -> str:
        """What the agent reads: the result's text, or the description of the error."""
        if "error" in self._body:
            error = self._body["error"]
            if isinstance(error, dict):
                return str(error["message"])
            return str(self._body.get("error_description", error))
        blocks = [
            *self._result.get("content", []),
            *self._result.get("contents", []),
            *(message["content"] for message in self._result.get("messages", [])),
        ]
        return "\n".join(block["text"] for block in blocks if "text" in block)

    @property
    def data(self) -> Any:
        """The structured result, without the wrapper that a value other than an object gets."""
        data = self._result.get("structuredContent")
        return data["result"] if isinstance(data, dict) and data.keys() == {"result"} else data

    @property
    def _body(self) -> dict[str, Any]:
        return self.body or {}

    @property
    def _result(self) -> dict[str, Any]:
        return self._body.get("result") or {}


class Client:
    """Calls the endpoint with `token`, or with no `Authorization` header if that is `None`."""

    def __init__(
        self, token: str | None, path: str | None = None, version: str = _FIRST_MODERN_VERSION
    ) -> None:
        self.token = token
        self.path = path or reverse("subactid_mcp:endpoint")
        self.version = version
        self._http = test.Client(enforce_csrf_checks=True)
        self._secure = settings.SECURE_SSL_REDIRECT
        self._ids = itertools.count(1)

    def call(self, name: str, /, **arguments: Any) -> Result:
        return self.request("tools/call", {"name": name, "arguments": arguments})

    def read(self, uri: str) -> Result:
        return self.request("resources/read", {"uri": uri})

    def prompt(self, name: str, /, **arguments: str) -> Result:
        return self.request("prompts/get", {"name": name, "arguments": arguments})

    def tools(self) -> list[str]:
        """The names of the tools that this token may call."""
        names: list[str] = []
        params: dict[str, str] | None = {}
        while params is not None:
            result = self.request("tools/list", params)
            if result.is_error:
                # An empty list would let `assert "x" not in client.tools()` pass by accident.
                raise AssertionError(f"tools/list failed with HTTP {result.status}: {result.body}")
            page = result.body["result"]
            names += [tool["name"] for tool in page["tools"]]
            params = {"cursor": page["nextCursor"]} if "nextCursor" in page else None
        return names

    def request(self, method: str, params: Mapping[str, Any] | None = None) -> Result:
        params = dict(params or {})
        headers = {
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": self.version,
        }
        if self.token is not None:
            headers["Authorization"] = f"Bearer {self.token}"
        if self.version >= _FIRST_MODERN_VERSION:
            headers |= _mirrored_headers(method, params)
            params["_meta"] = {
                "io.modelcontextprotocol/protocolVersion": self.version,
                "io.modelcontextprotocol/clientCapabilities": {},
                **params.get("_meta", {}),
            }
        message = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}
        response = self._http.post(
            self.path, message, "application/json", secure=self._secure, headers=headers
        )
        if response.streaming:
            lines = b"".join(response.streaming_content).split(b"\n")  # type: ignore[attr-defined]
            *notifications, body = (json.loads(x[5:]) for x in lines if x.startswith(b"data:"))
            return Result(response.status_code, body, response, notifications)
        return Result(response.status_code, response.json() if response.content else None, response)


def _mirrored_headers(method: str, params: Mapping[str, Any]) -> dict[str, str]:
    # Imported late: the SDK is slow to load, and a control plane alone does not need it.
    from mcp.shared import inbound

    headers = {"Mcp-Method": method}
    if isinstance(name := params.get(inbound.NAME_BEARING_METHODS.get(method, "")), str):
        headers["Mcp-Name"] = inbound.encode_header_value(name)
        if method == "tools/call" and (entry := registry.get("tool", name)):
            mirrored = inbound.x_mcp_header_map(entry.definition["inputSchema"])
            headers |= inbound.mcp_param_headers(mirrored, params.get("arguments") or {})
    return headers
