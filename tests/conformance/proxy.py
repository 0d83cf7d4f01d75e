"""The suite sends no token. This loopback proxy adds one, and streams the answer back."""

import threading
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.live.harness import PATIENCE

HOP_BY_HOP = {"connection", "keep-alive", "transfer-encoding"}


class Forwarder(BaseHTTPRequestHandler):
    """Speaks HTTP/1.0, where closing the connection ends a stream. `Host` is passed on as sent."""

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with closing(HTTPConnection(self.server.upstream, timeout=PATIENCE)) as upstream:
            upstream.putrequest(self.command, self.path, skip_host=True, skip_accept_encoding=True)
            for name, value in end_to_end(self.headers):
                upstream.putheader(name, value)
            upstream.putheader("Authorization", f"Bearer {self.server.token}")
            upstream.endheaders(body)
            response = upstream.getresponse()
            with suppress(ConnectionError):  # Some scenarios hang up on purpose.
                self.send_response_only(response.status)
                for name, value in [*end_to_end(response.headers), ("Connection", "close")]:
                    self.send_header(name, value)
                self.end_headers()
                while chunk := response.read1():
                    self.wfile.write(chunk)

    do_GET = do_POST = do_DELETE = forward


def end_to_end(headers):
    return [(name, value) for name, value in headers.items() if name.lower() not in HOP_BY_HOP]


class Proxy(ThreadingHTTPServer):
    upstream: str  # host:port
    token: str

    @property
    def url(self):
        return f"http://127.0.0.1:{self.server_port}"


@contextmanager
def running_proxy():
    with Proxy(("127.0.0.1", 0), Forwarder) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
