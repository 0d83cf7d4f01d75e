"""Tools that note each run in a file, which no fault of the database can take back."""

import os
from pathlib import Path

from subactid_mcp import Caller, tool


def note_run(call: str, caller: Caller) -> str:
    """Note that this call ran."""
    with Path(os.environ["STRESS_HOME"], "runs").open("ab", buffering=0) as runs:
        runs.write(f"{call} {caller.jti}\n".encode())
    return str(os.getpid())


for name in ("plain", "limited", "risky", "unlisted"):
    tool(name=name)(note_run)
