from typing import Any

from django.http import HttpResponse

from subactid_mcp import jsontext


def json_response(status: int, body: Any, headers: dict[str, str] | None = None) -> HttpResponse:
    content = b"" if body is None else jsontext.encode(body)
    return HttpResponse(content, "application/json", status=status, headers=headers)
