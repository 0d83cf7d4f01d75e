"""Examines a deployment for `mcp_doctor`. It changes nothing, and needs no token."""

from collections.abc import Iterator

from subactid_mcp.conf import InvalidSettings, get_config
from subactid_mcp.doctor import control_plane, site
from subactid_mcp.doctor.findings import Finding, Level

__all__ = ["Finding", "Level", "diagnose"]


def diagnose() -> Iterator[Finding]:
    try:
        config = get_config()
    except InvalidSettings as error:
        for problem in error.problems:
            yield Finding(Level.FAULT, "settings", problem, "Correct it in the site's settings.")
        for topic in ("control plane", "clock", "database", "tools"):
            yield Finding(Level.SKIPPED, topic, "Needs valid settings.")
        return
    yield from site.examine_settings(config)
    yield from control_plane.examine(config)
    yield from site.examine_tables(config)
