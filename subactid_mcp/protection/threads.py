from collections.abc import Callable
from typing import TypeVar

import anyio.to_thread
from django.db import close_old_connections

T = TypeVar("T")


async def on_thread(work: Callable[[], T]) -> T:
    """Run blocking work, and look after connections as Django does around a view."""

    def run() -> T:
        close_old_connections()
        try:
            return work()
        finally:
            close_old_connections()

    return await anyio.to_thread.run_sync(run)
