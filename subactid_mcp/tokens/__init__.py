"""From an unverified task token to a `Caller`. Knows nothing of MCP or of models."""
