"""What must hold before a figure counts."""

import json
import threading
from collections import Counter

from benchmarks.conditions import BenchmarkError
from benchmarks.measure import check_count
from benchmarks.site import Site
from benchmarks.wide.traffic import Exchange, Message, Traffic, messages_in
from subactid_mcp.testing import ControlPlane


class CountingPlane(ControlPlane):
    def __init__(self, **options: object) -> None:
        super().__init__(**options)
        #: Those that carried an introspection. Each connection has a thread of its own.
        self.connections: set[threading.Thread] = set()

    def _count(self, endpoint: str) -> None:
        super()._count(endpoint)
        if endpoint == "introspection":
            self.connections.add(threading.current_thread())


def check_answer(exchange: Exchange, body: str) -> Message:
    """Return its last message."""
    try:
        if exchange.is_right(messages := messages_in(body)):
            return messages[-1]
    except (LookupError, ValueError) as error:
        raise BenchmarkError(f"an answer of the wrong shape: {body[:500]}") from error
    raise BenchmarkError(f"a wrong answer: {body[:500]}")


def check_refusal(traffic: Traffic, status: int, body: str) -> None:
    if traffic.refusal == "signature":
        is_refused = status == 401
    else:
        is_error = status in (403, 429) or (status == 200 and '"isError":true' in body)
        is_refused = is_error and traffic.text in body
    if not is_refused:
        raise BenchmarkError(f"not the refusal that was due: {status} {body[:500]}")


class Ledger:
    """Counts a site's log lines and rows, and the introspections, from one case to the next."""

    def __init__(self, site: Site, plane: CountingPlane) -> None:
        self._site, self._plane = site, plane
        self._seen = Counter[str]()
        self.take()

    def take(self) -> Counter[str]:
        """What was added since the last time."""
        now = Counter(lines=self._site.allowed_lines())
        now["introspections"] = self._plane.requests["introspection"]
        if self._site.contender.tables:
            now.update(json.loads(self._site.tables("count")))
        added, self._seen = now - self._seen, now
        return added

    def check(self, traffic: Traffic, calls: range) -> Counter[str]:
        added, none = self.take(), range(1)
        allowed = none if traffic.refusal or traffic.listed else calls
        if self._site.contender.guarded:
            check_count("log lines", added["lines"], allowed)
        if self._site.contender.tables:
            # Strangers share a row a minute, which may be written during a later case.
            refused = calls if traffic.refusal in ("scope", "rate") else none
            check_count("refused rows", added["deny"], range(refused.start, refused.stop + 3))
            check_count("allowed rows", added["allow"], allowed)
            check_count(
                "introspections", added["introspections"], calls if traffic.high_risk else none
            )
            if traffic.high_risk:
                check_count("result rows", added["result"], calls)
        return added
