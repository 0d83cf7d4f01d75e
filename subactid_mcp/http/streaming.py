"""Django buffers a sync iterator under ASGI, so each server is given its own kind."""

import weakref
from collections.abc import AsyncIterator, Callable, Iterator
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


def streamed(
    request: HttpRequest,
    chunks: Iterator[Any],
    *,
    dropped: Callable[[], None] | None = None,
    **options: Any,
) -> StreamingHttpResponse:
    if not isinstance(request, ASGIRequest):
        return StreamingHttpResponse(chunks, **options)
    content = _on_the_requests_thread(chunks)
    if dropped:
        # If the client left while the view ran, Django neither reads nor closes the response.
        weakref.finalize(content, dropped)
    return StreamingHttpResponse(content, **options)
