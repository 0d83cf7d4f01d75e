"""What the code offers, and how to run it. Knows no policy: registering allows nothing."""

from subactid_mcp.registry.entries import Entry, registry

__all__ = ["Entry", "registry"]
