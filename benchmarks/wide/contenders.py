"""The servers of the wide run. The code of each is under `servers/`."""

from dataclasses import replace

from benchmarks.contenders import Contender

_HERE = "benchmarks.wide.servers"
_FEATURES = (("BENCH_FEATURES", "1"),)

OURS = Contender(
    "ours",
    "ours",
    "subactid_mcp.urls",
    apps=("rest_framework", "subactid_mcp", f"{_HERE}.ours"),
    env=_FEATURES,
    tables=f"{_HERE}.ours.tables",
)
SDK = Contender("sdk", "SDK + PyJWT", f"{_HERE}.sdk", django=False, env=_FEATURES)
MCPZ = Contender("mcpz", "django-mcpz + PyJWT", f"{_HERE}.mcpz", env=_FEATURES)

OURS_ASGI = replace(OURS, key="ours-asgi", asgi=True)
OURS_REST = replace(
    OURS,
    key="ours-rest",
    module=f"{_HERE}.ours.urls",
    env=(("BENCH_USER_RESOLVER", f"{_HERE}.ours.users.resolve"),),
)
MCPZ_ASGI = replace(MCPZ, key="mcpz-asgi", title=f"{MCPZ.title}, ASGI", asgi=True)
SDK_STREAMING = replace(SDK, key="sdk-streaming", env=(*_FEATURES, ("BENCH_STREAMS", "1")))
SDK_OPEN = replace(
    SDK, key="sdk-open", title="SDK, no guard", module=f"{_HERE}.sdk_open", guarded=False
)
SDK_PROTECTED = replace(
    OURS, key="sdk-protected", module=f"{_HERE}.sdk_protected", django=False, env=()
)
NO_APP = Contender("no-app", "the site with no MCP", "benchmarks.servers.nothing", guarded=False)


def with_only(contender: Contender, *, tools: int = 0, templates: int = 0) -> Contender:
    env = (("BENCH_TOOLS", str(tools)), ("BENCH_TEMPLATES", str(templates)))
    return replace(contender, key=f"{contender.key}-{tools or templates}", env=env)
