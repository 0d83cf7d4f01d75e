"""The ceiling for any Django view: no token, no parsing, and bytes made at start-up."""

import json

from django.http import HttpRequest, HttpResponse
from django.urls import path
from django.views.decorators.csrf import csrf_exempt

from benchmarks.workload import ANSWER

_RESULT = {"content": [{"type": "text", "text": json.dumps(ANSWER)}], "structuredContent": ANSWER}
_BODY = json.dumps({"jsonrpc": "2.0", "id": 1, "result": _RESULT}).encode()


@csrf_exempt
def nothing(request: HttpRequest) -> HttpResponse:
    return HttpResponse(_BODY, content_type="application/json")


urlpatterns = [path("mcp", nothing)]
