"""Who takes part. The code of each is under `servers/`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Contender:
    key: str
    title: str
    module: str
    """The URLconf of a Django contender, or the module that holds an ASGI `app`."""
    django: bool = True
    asgi: bool = False
    """Whether a Django contender runs on uvicorn."""
    apps: tuple[str, ...] = ()
    env: tuple[tuple[str, str], ...] = ()
    guarded: bool = True
    tables: str | None = None
    """For one with policy and audit tables: the module with `allow_tool` and `count_rows`."""


OURS = Contender(
    "ours",
    "django-subactid-mcp",
    "subactid_mcp.urls",
    apps=("rest_framework", "subactid_mcp", "benchmarks.servers.ours"),
    tables="benchmarks.servers.ours.tables",
)
CONTENDERS = (
    OURS,
    Contender("sdk", "Official SDK `MCPServer` + PyJWT", "benchmarks.servers.sdk", django=False),
    Contender("fastmcp", "FastMCP + its JWT verifier", "benchmarks.servers.fastmcp", django=False),
    Contender("mcpz", "django-mcpz + PyJWT", "benchmarks.servers.mcpz.urls"),
    Contender(
        "mcpz-tables",
        "django-mcpz + PyJWT + ORM read and insert",
        "benchmarks.servers.mcpz.tables",
        apps=("benchmarks.servers.mcpz",),
        tables="benchmarks.servers.mcpz.tables",
    ),
    Contender(
        "nothing", "A Django view that does nothing", "benchmarks.servers.nothing", guarded=False
    ),
)
