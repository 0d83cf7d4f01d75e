"""CORS for browser clients. Credentials are never allowed: a cookie is no credential here."""

import re

from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.utils.cache import patch_vary_headers

_HEADER_NAMES = re.compile(r"[\w\-, ]+", re.ASCII)


def preflight(request: HttpRequest, methods: str) -> HttpResponse:
    response = HttpResponse(status=204, headers={"Allow": methods})
    response["Access-Control-Allow-Methods"] = methods
    response["Access-Control-Max-Age"] = "600"
    # Echoed, because each tool may add Mcp-Param-* headers of its own.
    wanted = request.headers.get("Access-Control-Request-Headers", "")
    if _HEADER_NAMES.fullmatch(wanted):
        response["Access-Control-Allow-Headers"] = wanted
    return response


def share(response: HttpResponseBase, origin: str) -> None:
    response["Access-Control-Allow-Origin"] = origin
    response["Access-Control-Expose-Headers"] = "WWW-Authenticate, Retry-After"
    patch_vary_headers(response, ["Origin"])
