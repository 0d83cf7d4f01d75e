import os

from benchmarks.wide import handlers
from benchmarks.workload import Issue, find_issue
from subactid_mcp import Progress, expose, prompt, resource, tool


async def search_async(query: str) -> Issue:
    """Find an issue."""
    return find_issue(query)


def reindex(steps: int, progress: Progress) -> handlers.Receipt:
    """Rebuild the index."""
    for step in range(1, steps + 1):
        progress.report(step, steps, f"Batch {step}")
    return handlers.Receipt(steps)


for name, handler in handlers.TOOLS.items():
    tool(name=name)(handler)
for number, (uri, handler) in enumerate(handlers.RESOURCES.items()):
    resource(uri, name=f"page_{number}")(handler)
for name, handler in handlers.PROMPTS.items():
    prompt(name=name)(handler)

if handlers.HAS_FEATURES:
    tool(search_async)
    tool(reindex)
    for name in ("search_high_risk", "search_limited", "search_once"):
        tool(name=name)(handlers.search)

if "BENCH_USER_RESOLVER" in os.environ:
    from benchmarks.wide.servers.ours.api import TicketViewSet

    expose(TicketViewSet, name="tickets", actions=["list", "retrieve"])
