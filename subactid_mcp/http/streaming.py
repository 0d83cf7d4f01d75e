"""Django buffers a sync iterator under ASGI, so each server is given its own kind."""

from collections.abc import AsyncIterator, Iterator
from typing import Any

from asgiref.sync import sync_to_async
from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest, StreamingHttpResponse


async def _on_the_requests_thread(chunks: Iterator[Any]) -> AsyncIterator[Any]:
    take = sync_to_async(lambda: next(chunks, None))
    try:
        while (chunk := await take()) is not None:
            yield chunk
    finally:
        # Django closes a response under ASGI only if the client stayed to its end.
        await sync_to_async(getattr(chunks, "close", lambda: None))()


def streamed(request: HttpRequest, chunks: Iterator[Any], **options: Any) -> StreamingHttpResponse:
    is_async = isinstance(request, ASGIRequest)
    return StreamingHttpResponse(_on_the_requests_thread(chunks) if is_async else chunks, **options)
