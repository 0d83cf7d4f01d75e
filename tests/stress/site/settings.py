"""The demo site, with the stress tools and with less patience."""

from project.settings import *  # noqa: F403
from project.settings import DATABASES, INSTALLED_APPS, SUBACTID_MCP
from tests.stress.limits import DATABASE_TIMEOUT, PLANE_TIMEOUT

INSTALLED_APPS += ["tests.stress.site"]
SUBACTID_MCP["TIMEOUT_MS"] = PLANE_TIMEOUT * 1000

_database = DATABASES["default"]
if "pool" in _database["OPTIONS"]:
    _database["OPTIONS"]["pool"]["timeout"] = DATABASE_TIMEOUT
    _database["OPTIONS"]["options"] = f"-c lock_timeout={DATABASE_TIMEOUT}s"
else:
    _database["OPTIONS"]["timeout"] = DATABASE_TIMEOUT
    # SQLite's faults reach a connection when it is opened.
    _database["CONN_MAX_AGE"] = 1
