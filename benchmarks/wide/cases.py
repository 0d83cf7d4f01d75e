"""Every case, by the group that `--only` names."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from benchmarks.contenders import Contender
from benchmarks.wide import contenders, traffic
from benchmarks.wide.contenders import MCPZ, OURS, OURS_ASGI, OURS_REST, SDK, with_only
from benchmarks.wide.traffic import LEGACY_VERSION, Traffic


@dataclass(frozen=True)
class Run:
    """One measurement. Cases that name the same one share it."""

    contender: Contender
    traffic: Traffic | None
    way: Literal["http", "stdio", "check"] = "http"
    title: str = field(default="", compare=False)


@dataclass(frozen=True)
class Case:
    group: str
    title: str
    ours: Run
    peers: tuple[Run, ...]


_SEARCH = traffic.search()
_SIZES = {"1 kB": 10**3, "1 MB": 10**6}


def _alike(group: str, title: str, sent: Traffic, *servers: Contender) -> Case:
    ours, *peers = (Run(server, sent) for server in servers or (OURS, SDK, MCPZ))
    return Case(group, title, ours, tuple(peers))


def _calls() -> Iterator[Case]:
    yield _alike("eras", "Call, 2026-07-28, WSGI", _SEARCH)
    yield _alike("eras", f"Call, {LEGACY_VERSION}, WSGI", traffic.search(version=LEGACY_VERSION))
    yield _alike("asgi", "Call, ASGI", _SEARCH, OURS_ASGI, SDK, contenders.MCPZ_ASGI)
    awaited = traffic.search("search_async")
    for name, server in (("WSGI", OURS), ("ASGI", OURS_ASGI)):
        yield Case("async", f"Async tool, {name}", Run(server, awaited), (Run(SDK, _SEARCH),))

    plain = (Run(OURS, _SEARCH, title="ours, a plain call"), Run(SDK, _SEARCH, title="SDK, plain"))
    risky = traffic.search("search_high_risk", high_risk=True)
    yield Case("high-risk", "High-risk call", Run(OURS, risky), plain)
    yield Case("rates", "Under a rate limit", Run(OURS, traffic.search("search_limited")), plain)
    spent = traffic.search("search_once", refusal="rate", text="rate_limited")
    yield Case("rates", "Over a rate limit", Run(OURS, spent), plain[:1])

    yield _alike("refusals", "Bad signature", traffic.search(refusal="signature", text=""))
    unscoped = traffic.search(refusal="scope", text="insufficient_scope")
    yield _alike("refusals", "Missing scope", unscoped)
    protected = (contenders.SDK_PROTECTED, contenders.SDK_OPEN, SDK)
    yield _alike("protect", "Protected SDK server", _SEARCH, *protected)


def _sized() -> Iterator[Case]:
    for count in (10, 100, 1000):
        servers = (with_only(server, tools=count) for server in (OURS, SDK, MCPZ))
        yield _alike(
            "list", f"List of {count:,} tools, all pages", traffic.listing(count), *servers
        )
    for group, make in (("arguments", traffic.arguments), ("results", traffic.results)):
        for shape in ("text", "objects"):
            for name, size in _SIZES.items():
                yield _alike(group, f"{group.title()}, {name} of {shape}", make(shape, size))
    for count in (1, 10, 100):
        route = Run(OURS_REST, traffic.tickets(count, rest=True), title="its guarded REST route")
        exposed = Run(OURS_REST, traffic.tickets(count, rest=False))
        yield Case("viewset", f"Exposed viewset, rows: {count}", exposed, (route,))
    for count in (10, 100):
        servers = (with_only(server, templates=count) for server in (OURS, SDK))
        title = f"Resource, among {count} templates"
        yield _alike("resources", title, traffic.resources(count), *servers)
    for size in (1, 10):
        yield _alike("prompts", f"Prompt of {size} kB", traffic.prompts(size * 1000), OURS, SDK)
    for steps in (10, 100):
        sent = traffic.streaming(steps)
        for name, server in (("WSGI", OURS), ("ASGI", OURS_ASGI)):
            title = f"Stream of {steps} reports, {name}"
            yield _alike("streaming", title, sent, server, contenders.SDK_STREAMING)


def _processes() -> Iterator[Case]:
    for name, sent in (("call", _SEARCH), ("1 MB of text", traffic.arguments("text", 10**6))):
        peer = Run(contenders.SDK_OPEN, sent, "stdio")
        yield Case("stdio", f"stdio, {name}", Run(OURS, sent, "stdio"), (peer,))
    for count in (0, 10, 100):
        ours, peer = (Run(with_only(server, tools=count), None, "check") for server in (OURS, MCPZ))
        bare = Run(contenders.NO_APP, None, "check")
        yield Case("check", f"`manage.py check`, {count} tools", ours, (bare, peer))


CASES = (*_calls(), *_sized(), *_processes())
GROUPS = list(dict.fromkeys(case.group for case in CASES))
