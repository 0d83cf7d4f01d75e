"""The demo site, with the suite's fixtures in place of the tracker."""

from project.settings import *  # noqa: F403
from project.settings import INSTALLED_APPS, SUBACTID_MCP, env

INSTALLED_APPS = [app for app in INSTALLED_APPS if app != "project.tracker"]
INSTALLED_APPS += ["tests.conformance"]
ROOT_URLCONF = "subactid_mcp.urls"
# The DNS rebinding scenario expects its own origin to be accepted, and no other.
SUBACTID_MCP = {**SUBACTID_MCP, "ALLOWED_ORIGINS": [env.str("CONFORMANCE_ORIGIN")]}
