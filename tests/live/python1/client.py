"""Uses each feature with the official Python SDK. As a script, it runs under version 1."""

import asyncio
import json
import sys


async def use_features(session, reference):
    steps = []

    async def note(done, total, message):
        steps.append(done)

    result = await session.call_tool("count", {}, progress_callback=note)
    completed = await session.complete(
        reference(type="ref/prompt", name="greet"), {"name": "tone", "value": "c"}
    )
    return {
        "resource": (await session.read_resource("note://one")).contents[0].text,
        "prompt": (await session.get_prompt("greet", {"tone": "kind"})).messages[0].content.text,
        "completion": completed.completion.values,
        "progress": steps,
        "result": result.content[0].text,
    }


async def main(url, token):
    import httpx
    from mcp import ClientSession
    from mcp.client.streamable_http import streamable_http_client
    from mcp.types import PromptReference

    async with (
        httpx.AsyncClient(headers={"Authorization": f"Bearer {token}"}, trust_env=False) as http,
        streamable_http_client(url, http_client=http) as (source, sink, _),
        ClientSession(source, sink) as session,
    ):
        await session.initialize()
        print(json.dumps(await use_features(session, PromptReference)))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
