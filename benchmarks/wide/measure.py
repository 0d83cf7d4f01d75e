"""The three ways to time a case: under wrk, over stdio, and as a command."""

import json
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import cycle
from statistics import median
from time import perf_counter
from typing import Any

from benchmarks.conditions import CONNECTIONS, LIVE_TOKENS, BenchmarkError, Conditions
from benchmarks.load import run_wrk, send
from benchmarks.measure import mint, with_signature_of
from benchmarks.site import Site
from benchmarks.wide.checks import CountingPlane, Ledger, check_answer, check_refusal
from benchmarks.wide.traffic import LEGACY_VERSION, Exchange, Traffic
from benchmarks.worker import Worker, pinned_python
from benchmarks.workload import SCOPE, encode

HEAVY_CONNECTIONS = 2
_HEAVY_VARIANTS = 4
_CHECK_RUNS = 5


@dataclass(frozen=True)
class Timing:
    #: Of the server's time, for one operation.
    seconds: float
    note: str = ""


@dataclass(frozen=True)
class Bench:
    site: Site
    conditions: Conditions
    plane: CountingPlane
    ledger: Ledger

    def _exchanges(self, traffic: Traffic) -> list[Exchange]:
        return list(map(traffic.exchange, range(_HEAVY_VARIANTS if traffic.heavy else LIVE_TOKENS)))

    def _seconds(self, traffic: Traffic) -> int:
        return self.conditions.seconds * (2 if traffic.heavy else 1)

    def _tokens(self, traffic: Traffic, count: int) -> list[str]:
        scope = "other" if traffic.refusal == "scope" else SCOPE
        tokens = mint(self.plane, self.conditions, count, scope)
        if traffic.refusal == "signature":
            other = self.plane.mint()
            return [with_signature_of(token, other) for token in tokens]
        return tokens

    def _pages(self, port: int, traffic: Traffic, token: str) -> list[Exchange]:
        pages, names = [traffic.exchange(0)], []
        while len(names) <= len(traffic.listed):
            _, body = send(port, traffic.request(token, pages[-1]))
            result = check_answer(pages[-1], body)["result"]
            names += [tool["name"] for tool in result["tools"]]
            if not (cursor := result.get("nextCursor")):
                break
            pages.append(replace(pages[0], params={"cursor": cursor}))
        if sorted(names) != sorted(traffic.listed):
            raise BenchmarkError(f"its {len(names)} tools are not the {len(traffic.listed)} due")
        return pages

    def over_http(self, traffic: Traffic, worker: Worker) -> Timing:
        exchanges = self._exchanges(traffic)
        tokens = self._tokens(traffic, len(exchanges))
        pairs, pages = list(zip(tokens, exchanges, strict=True)), 1
        if traffic.listed:
            walk = self._pages(worker.port, traffic, tokens[0])
            pairs, pages = [(token, page) for token in tokens for page in walk], len(walk)
        requests = [traffic.request(*pair) for pair in pairs]
        if traffic.refusal == "rate":
            for request in requests:
                send(worker.port, request)
            self.ledger.take()
        self.plane.connections.clear()

        # Checking each request in full is also the warm-up.
        for request, (_, exchange) in zip(requests, pairs, strict=True):
            status, body = send(worker.port, request)
            if traffic.refusal:
                check_refusal(traffic, status, body)
            else:
                check_answer(exchange, body)
        load = run_wrk(
            worker.port,
            requests,
            [traffic.text],
            seconds=self._seconds(traffic),
            core=self.conditions.load_core,
            connections=HEAVY_CONNECTIONS if traffic.heavy else CONNECTIONS,
            status=status if traffic.refusal else 200,
            refused=bool(traffic.refusal),
        )
        worker.wait_until_idle()
        calls = range(len(requests) + load.answers, len(requests) + load.sent + 1)
        added, note = self.ledger.check(traffic, calls), ""
        if traffic.high_risk:
            note = (
                f"calls: {added['allow']:,}; introspections: {added['introspections']:,}; "
                f"connections: {len(self.plane.connections)}"
            )
        return Timing(pages / load.rate, note)

    def over_stdio(self, traffic: Traffic) -> Timing:
        contender = self.site.contender
        module = ["django", "mcp_stdio"] if contender.django else [contender.module]
        with (
            self.site.log.open("ab") as log,
            subprocess.Popen(
                [*pinned_python(self.conditions), *module],
                env={**self.site.env, "SUBACTID_TOKEN": self._tokens(traffic, 1)[0]},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
            ) as process,
        ):
            _shake_hands(process)
            exchanges, waited, answers = self._exchanges(traffic), 0.0, 0
            for number, exchange in enumerate(cycle(exchanges), start=1):
                message = {"id": number, "method": exchange.method, "params": exchange.params}
                seconds, answer = _ask(process, message)
                check_answer(exchange, answer)
                if number > len(exchanges):  # The first pass is the warm-up.
                    waited, answers = waited + seconds, answers + 1
                if waited >= self._seconds(traffic):
                    break
        self.ledger.check(traffic, range(number, number + 1))
        return Timing(waited / answers)

    def system_check(self) -> Timing:
        command, runs = [*pinned_python(self.conditions), "django", "check"], []
        for _ in range(_CHECK_RUNS):
            started = perf_counter()
            done = subprocess.run(command, env=self.site.env, capture_output=True, text=True)
            runs.append(perf_counter() - started)
            if done.returncode or "no issues" not in done.stdout:
                raise BenchmarkError(f"its check did not pass:\n{done.stderr}")
        return Timing(median(runs))


def _ask(process: subprocess.Popen[bytes], message: Mapping[str, Any]) -> tuple[float, str]:
    line = encode(message) + b"\n"
    started = perf_counter()
    process.stdin.write(line)
    process.stdin.flush()
    answer = process.stdout.readline() if "id" in message else b""
    return perf_counter() - started, answer.decode()


def _shake_hands(process: subprocess.Popen[bytes]) -> None:
    client = {"name": "bench", "version": "1"}
    params = {"protocolVersion": LEGACY_VERSION, "capabilities": {}, "clientInfo": client}
    _, answer = _ask(process, {"id": 0, "method": "initialize", "params": params})
    if not answer or "result" not in json.loads(answer):
        raise BenchmarkError(f"the handshake failed: {answer}")
    _ask(process, {"method": "notifications/initialized"})
