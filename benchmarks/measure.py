"""One measurement: a new database and worker, a check, a warm-up, the timed load, a count."""

import time
import uuid
from dataclasses import dataclass

from benchmarks.conditions import LIVE_TOKENS, WARM_UP_SECONDS, BenchmarkError, Conditions
from benchmarks.contenders import Contender
from benchmarks.load import Load, is_served, joined, run_wrk
from benchmarks.site import new_site
from benchmarks.worker import serve
from benchmarks.workload import ANSWER, SCOPE, search_request
from subactid_mcp.testing import ControlPlane

_TOKEN_SECONDS = 300


@dataclass(frozen=True)
class Measurement:
    load: Load
    start_bytes: int
    end_bytes: int


def measure(contender: Contender, conditions: Conditions, plane: ControlPlane) -> Measurement:
    with new_site(contender, conditions, plane.issuer) as site:
        tokens = mint(plane, conditions, LIVE_TOKENS)
        with serve(contender, conditions, site.env, site.log) as worker:
            if not is_served(worker.port, tokens[0]):
                raise BenchmarkError("a good token did not get the right answer")
            if contender.guarded:
                _check_refusals(worker.port, plane)
            # A second worker may still be starting when the first answers.
            warm_ups = [
                _load(worker.port, tokens, WARM_UP_SECONDS, conditions)
                for _ in range(1 if conditions.workers == 1 else 4)
            ]
            start = worker.resident_bytes(conditions.workers)
            fresh = conditions.fresh_tokens and contender.guarded
            fresh_count = int(3 * warm_ups[-1].rate * conditions.seconds) if fresh else 0
            load = _timed_load(worker.port, tokens, fresh_count, conditions, plane)
            end = worker.resident_bytes(conditions.workers)

        # wrk hangs up on its last calls, so those may be recorded without being answered.
        whole = joined([*warm_ups, load])
        calls = range(1 + whole.answers, 1 + whole.sent + 1)
        if contender.guarded:
            check_count("log lines", site.allowed_lines(), calls)
        if contender.tables:
            check_count("audit rows", int(site.tables("count")), calls)
    return Measurement(load, start, end)


def _load(port: int, tokens: list[str], seconds: int, conditions: Conditions) -> Load:
    requests, texts = map(search_request, tokens), ['"structuredContent"', ANSWER["summary"]]
    return run_wrk(port, requests, texts, seconds=seconds, core=conditions.load_core)


def _timed_load(
    port: int, tokens: list[str], fresh_count: int, conditions: Conditions, plane: ControlPlane
) -> Load:
    loads: list[Load] = []
    minted = time.monotonic()
    while sum(load.answers for load in loads) < conditions.least_calls:
        if fresh_count or time.monotonic() - minted > _TOKEN_SECONDS / 2:
            tokens, minted = mint(plane, conditions, fresh_count or LIVE_TOKENS), time.monotonic()
        loads.append(_load(port, tokens, conditions.seconds, conditions))
        if fresh_count and loads[-1].sent > fresh_count:
            raise BenchmarkError("the fresh tokens ran out after a slow warm-up: is a core busy?")
    return joined(loads)


def mint(plane: ControlPlane, conditions: Conditions, count: int, scope: str = SCOPE) -> list[str]:
    # The lifetime also covers the time that minting takes.
    ttl = _TOKEN_SECONDS + 10 * conditions.seconds
    return [
        plane.mint(scope=scope, sub=str(uuid.uuid4()), task_id=f"task_{number}", ttl=ttl)
        for number in range(count)
    ]


def with_signature_of(token: str, other: str) -> str:
    return f"{token.rpartition('.')[0]}.{other.rpartition('.')[2]}"


def _check_refusals(port: int, plane: ControlPlane) -> None:
    """A contender that checks nothing would be fast."""
    good, other_scope = plane.mint(scope=SCOPE), plane.mint(scope="other")
    bad_tokens = {
        "another scope": other_scope,
        "another audience": plane.mint(scope=SCOPE, aud="https://other.example"),
        "a wrong signature": with_signature_of(good, other_scope),
    }
    for fault, token in bad_tokens.items():
        if is_served(port, token):
            raise BenchmarkError(f"a token with {fault} was served")


def check_count(what: str, found: int, expected: range) -> None:
    if found not in expected:
        raise BenchmarkError(f"{found} {what}, where {expected[0]} to {expected[-1]} were due")
