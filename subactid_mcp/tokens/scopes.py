"""A token's scopes, read in one way for the guard and for the audit log."""

from collections.abc import Mapping
from typing import Any

from subactid_mcp.conf import Config


def scope_text(claims: Mapping[str, Any], config: Config) -> str:
    """Return the scopes with spaces between them. A claim of another shape grants none."""
    scopes = claims.get("scope")
    if config.rfc9068:
        scopes = claims.get("scope", claims.get("scp"))
        if isinstance(scopes, list | tuple):
            # An item with a space in it is no scope, and must not turn into two.
            scopes = " ".join(item for item in scopes if isinstance(item, str) and " " not in item)
    return scopes.strip(" ") if isinstance(scopes, str) else ""
