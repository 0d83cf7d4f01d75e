"""The official SDK's server with PyJWT. It answers in JSON, unless it is to stream."""

import os

from benchmarks.servers.sdk import check_scope, make_server
from benchmarks.wide.servers.sdk_handlers import register

app = register(make_server(), check_scope).streamable_http_app(
    stateless_http=True, json_response="BENCH_STREAMS" not in os.environ
)
