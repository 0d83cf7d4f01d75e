"""JSON-RPC and the two eras of MCP. Reaches handlers only through the guard.

Import its modules on first use: they load the SDK, which takes most of a second, and a site's
other management commands should not pay for that.
"""
