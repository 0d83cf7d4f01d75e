"""What is the same for every contender in a run."""

from dataclasses import dataclass

LIVE_TOKENS = 200
CONNECTIONS = 16
WARM_UP_SECONDS = 1


class BenchmarkError(Exception):
    """The run would not measure what it claims to, so it gives no figures."""


@dataclass(frozen=True, kw_only=True)
class Conditions:
    seconds: int
    rounds: int
    threads: int
    fresh_tokens: bool
    middleware: bool
    postgres_url: str | None
    server_core: int
    load_core: int
