"""One function for each MCP method that is served."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from mcp.shared import inbound
from mcp_types import SERVER_INFO_META_KEY
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from subactid_mcp import __version__
from subactid_mcp.audit.events import clean
from subactid_mcp.protocol.messages import LEGACY_VERSIONS, REASON_META_KEY, Request, RpcError
from subactid_mcp.refusals import Refusal
from subactid_mcp.registry.entries import Entry, Result, registry
from subactid_mcp.registry.errors import ToolError
from subactid_mcp.registry.results import text_result

_SERVER_INFO = {"name": "django-subactid-mcp", "version": __version__}
_CAPABILITIES: dict[str, Any] = {"tools": {}}
# Our own faults, not verdicts on the call: the transport answers 503.
_OUTAGES = ("audit_unavailable", "policy_unavailable")


def _uncacheable(request: Request, result: Result) -> Result:
    """What a list holds depends on the token, and on policy that may change at any moment."""
    return {**result, "ttlMs": 0, "cacheScope": "private"} if request.is_modern else result


def _discover(request: Request) -> Result:
    return _uncacheable(
        request,
        {
            "supportedVersions": list(MODERN_PROTOCOL_VERSIONS),
            "capabilities": _CAPABILITIES,
            "_meta": {SERVER_INFO_META_KEY: _SERVER_INFO},
        },
    )


def _initialize(request: Request) -> Result:
    offered = request.params["protocolVersion"]
    return {
        "protocolVersion": offered if offered in LEGACY_VERSIONS else LEGACY_VERSIONS[0],
        "capabilities": _CAPABILITIES,
        "serverInfo": _SERVER_INFO,
    }


def _list(kind: str, key: str, request: Request) -> Result:
    entries = request.session.visible(kind)
    return _uncacheable(request, {key: [entry.definition for entry in entries]})


@functools.cache
def _mirrors_arguments(entry: Entry) -> bool:
    return bool(inbound.x_mcp_header_map(entry.definition["inputSchema"]))


def _check_mirrored_arguments(request: Request, name: str, arguments: Mapping[str, Any]) -> None:
    entry = registry.get("tool", name)
    if entry is None or request.headers is None or not _mirrors_arguments(entry):
        return
    schema = entry.definition["inputSchema"]
    mismatch = inbound.validate_mcp_param_headers(schema, arguments, request.headers)
    # A mismatch must not tell a caller that a hidden tool exists.
    if mismatch and request.session.visible("tool", name):
        raise RpcError(mismatch.code, mismatch.message, status=400)


def _call_tool(request: Request) -> Result:
    name, arguments = request.params["name"], request.params.get("arguments", {})
    if request.is_modern:
        _check_mirrored_arguments(request, name, arguments)
    try:
        permit = request.session.admit("tool", name, arguments)
    except Refusal as refusal:
        if refusal.reason in _OUTAGES:
            raise
        text = f"Tool {clean(name)} was refused ({refusal.reason}). {refusal.description}"
        return {**text_result(text, is_error=True), "_meta": {REASON_META_KEY: refusal.reason}}
    try:
        return permit.run()
    except ToolError as error:
        return text_result(str(error), is_error=True)


METHODS: Mapping[str, Callable[[Request], Result]] = {
    "server/discover": _discover,
    "initialize": _initialize,
    "ping": lambda request: {},
    "tools/list": functools.partial(_list, "tool", "tools"),
    "tools/call": _call_tool,
    "resources/list": functools.partial(_list, "resource", "resources"),
    "resources/templates/list": functools.partial(_list, "resource", "resourceTemplates"),
    "prompts/list": functools.partial(_list, "prompt", "prompts"),
}
