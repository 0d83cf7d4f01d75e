"""A guarded, audited MCP endpoint for Django."""

from subactid_mcp.registry.errors import ToolError
from subactid_mcp.registry.tools import tool
from subactid_mcp.tokens.caller import Caller

__all__ = ["Caller", "ToolError", "tool"]
__version__ = "0.1.0"
