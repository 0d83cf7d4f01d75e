from benchmarks.workload import Issue, find_issue
from subactid_mcp import tool


@tool
def search(query: str) -> Issue:
    """Find an issue."""
    return find_issue(query)
