"""A guarded, audited MCP endpoint for Django."""

__version__ = "0.1.0"
