"""Django buffers a sync iterator under ASGI, so each server is given its own kind."""

from collections.abc import AsyncIterator, Iterator
from typing import Any

from asgiref.sync import sync_to_async
from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest, StreamingHttpResponse


async def _on_the_requests_thread(chunks: Iterator[str]) -> AsyncIterator[str]:
    take = sync_to_async(lambda: next(chunks, None))
    while (chunk := await take()) is not None:
        yield chunk


def streamed(request: HttpRequest, chunks: Iterator[str], **options: Any) -> StreamingHttpResponse:
    is_async = isinstance(request, ASGIRequest)
    return StreamingHttpResponse(_on_the_requests_thread(chunks) if is_async else chunks, **options)
