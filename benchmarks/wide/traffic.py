"""What is sent in each case, and how to tell a right answer."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal
from urllib.parse import urlencode

from benchmarks.wide import handlers, samples
from benchmarks.workload import PROTOCOL_VERSION, Request, holds, mcp_request

LEGACY_VERSION = "2025-11-25"

Message = Mapping[str, Any]


@dataclass(frozen=True)
class Exchange:
    #: With no method, `params` holds the `path` of a GET.
    method: str | None
    params: Message
    #: Given the answer's messages, of which a stream has several.
    is_right: Callable[[list[Message]], bool]


@dataclass(frozen=True, eq=False)
class Traffic:
    #: Makes a different exchange for each number.
    exchange: Callable[[int], Exchange]
    #: What every right answer holds, for wrk to look for.
    text: str = '"structuredContent"'
    version: str = PROTOCOL_VERSION
    #: Slow calls get few variants and connections, and twice the time.
    heavy: bool = False
    refusal: Literal["signature", "scope", "rate"] | None = None
    high_risk: bool = False
    #: For `tools/list`, the names that its pages hold together.
    listed: frozenset[str] = frozenset()

    def request(self, token: str, exchange: Exchange) -> Request:
        if exchange.method is None:
            headers = {"Authorization": f"Bearer {token}"}
            return Request(headers, method="GET", path=exchange.params["path"])
        return mcp_request(token, exchange.method, exchange.params, self.version)


def messages_in(body: str) -> list[Message]:
    if body.startswith("{"):
        return [json.loads(body)]
    return [json.loads(line[5:]) for line in body.split("\n") if line.startswith("data:")]


def _call(name: str, arguments: Message, answer: Any) -> Exchange:
    expected = asdict(answer)
    params = {"name": name, "arguments": arguments}
    return Exchange("tools/call", params, lambda got: holds(got[-1]["result"], expected))


def search(name: str = "search", **options: Any) -> Traffic:
    def exchange(number: int) -> Exchange:
        query = samples.prose(10 + number % 8 * 10, number)
        return _call(name, {"query": query}, handlers.search(query))

    return Traffic(exchange, **options)


def arguments(shape: str, size: int) -> Traffic:
    def exchange(number: int) -> Exchange:
        if shape == "text":
            text = samples.prose(size, number)
            return _call("put_text", {"text": text}, handlers.put_text(text))
        rows = samples.rows(size, number)
        return _call("put_objects", {"rows": list(map(asdict, rows))}, handlers.put_objects(rows))

    return Traffic(exchange, heavy=size > 10**5)


def results(shape: str, size: int) -> Traffic:
    handler = handlers.get_text if shape == "text" else handlers.get_objects
    return Traffic(
        lambda seed: _call(handler.__name__, {"size": size, "seed": seed}, handler(size, seed)),
        heavy=size > 10**5,
    )


def listing(count: int) -> Traffic:
    first_page = Exchange("tools/list", {}, lambda got: bool(got[-1]["result"]["tools"]))
    names = frozenset(map(handlers.tool_name, range(count)))
    return Traffic(lambda _: first_page, '"inputSchema"', heavy=count > 100, listed=names)


def tickets(count: int, *, rest: bool) -> Traffic:
    def exchange(number: int) -> Exchange:
        offset = number * 37 % (handlers.TICKETS - count)
        expected = [samples.ticket(offset + n + 1) for n in range(count)]
        if count == 1:
            name, query, path = "tickets_retrieve", {"pk": offset + 1}, f"/tickets/{offset + 1}/"
        else:
            query = {"limit": count, "offset": offset}
            name, path = "tickets_list", f"/tickets/?{urlencode(query)}"

        def is_right(got: list[Message]) -> bool:
            data = got[-1] if rest else got[-1]["result"]["structuredContent"]
            return ([data] if count == 1 else data["results"]) == expected

        if rest:
            return Exchange(None, {"path": path}, is_right)
        return Exchange("tools/call", {"name": name, "arguments": query}, is_right)

    return Traffic(exchange, '"priority"')


def resources(templates: int) -> Traffic:
    def exchange(number: int) -> Exchange:
        key = f"PROJ-{number**2}"
        return Exchange(
            "resources/read",
            {"uri": handlers.template(number % templates).format(key=key)},
            lambda got: got[-1]["result"]["contents"][0]["text"] == handlers.page(key),
        )

    return Traffic(exchange, '"contents"')


def prompts(size: int) -> Traffic:
    def exchange(number: int) -> Exchange:
        given = {"report": samples.prose(size, number), "tone": ("kind", "curt")[number % 2]}
        expected = handlers.triage(**given)
        return Exchange(
            "prompts/get",
            {"name": "triage", "arguments": given},
            lambda got: got[-1]["result"]["messages"][0]["content"]["text"] == expected,
        )

    return Traffic(exchange, '"messages"')


def streaming(steps: int) -> Traffic:
    def is_right(got: list[Message]) -> bool:
        reported = [message["params"]["progress"] for message in got[:-1]]
        return reported == [*range(1, steps + 1)] and holds(got[-1]["result"], {"received": steps})

    def exchange(number: int) -> Exchange:
        meta = {"progressToken": f"job-{number}"}
        params = {"name": "reindex", "arguments": {"steps": steps}, "_meta": meta}
        return Exchange("tools/call", params, is_right)

    return Traffic(exchange, heavy=steps > 10)
