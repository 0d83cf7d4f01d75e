"""Connections on which one deadline bounds a whole call.

Every timeout that `requests` offers starts afresh at each read, so an answer that trickles in
outlasts it. Here each step gets only the time that is left. A late step raises, and urllib3 then
closes the socket, so a cut answer is never taken for a whole one.
"""

import contextlib
import http.client
import io
import socket
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from requests.adapters import HTTPAdapter
from urllib3 import HTTPConnectionPool, HTTPSConnectionPool
from urllib3.connection import HTTPConnection, HTTPSConnection


@dataclass
class Call:
    deadline: float
    opened_connection: bool = False

    def seconds_left(self) -> float:
        if (left := self.deadline - time.monotonic()) <= 0:
            raise TimeoutError
        return left


_call: ContextVar[Call] = ContextVar("control_plane_call")


@contextlib.contextmanager
def within(seconds: float) -> Iterator[Call]:
    """Bound what a `DeadlineAdapter` does in the block. A block that ends late raises."""
    call = Call(time.monotonic() + seconds)
    previous = _call.set(call)
    try:
        yield call
        call.seconds_left()
    finally:
        _call.reset(previous)


class _Reader(io.RawIOBase):
    def __init__(self, stream: Any, sock: socket.socket) -> None:
        self._stream = stream
        self._sock = sock

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> Any:
        self._sock.settimeout(_call.get().seconds_left())
        return self._stream.readinto(buffer)

    def close(self) -> None:
        self._stream.close()
        super().close()


class _Response(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *args: Any, **kwargs: Any) -> None:
        super().__init__(sock, *args, **kwargs)
        self.fp = io.BufferedReader(_Reader(self.fp.detach(), sock))


class _Connection(HTTPConnection):
    response_class = _Response

    def _new_conn(self) -> socket.socket:
        # No timeout reaches name resolution, so a new connection (not each call) takes a thread.
        call = _call.get()
        call.opened_connection = True
        opening: Future[socket.socket] = Future()
        threading.Thread(target=self._open, args=[opening], daemon=True).start()
        try:
            sock = opening.result(call.seconds_left())
            sock.settimeout(call.seconds_left())  # For the TLS handshake.
        except TimeoutError:
            opening.add_done_callback(_close_late_socket)
            raise
        return sock

    def _open(self, opening: Future[socket.socket]) -> None:
        try:
            opening.set_result(super()._new_conn())
        except Exception as error:
            opening.set_exception(error)

    def send(self, data: Any) -> None:
        if self.sock is not None:
            self.sock.settimeout(_call.get().seconds_left())
        super().send(data)


def _close_late_socket(opening: Future[socket.socket]) -> None:
    if opening.exception() is None:
        opening.result().close()


class _TLSConnection(_Connection, HTTPSConnection):
    pass


class _Pool(HTTPConnectionPool):
    ConnectionCls = _Connection


class _TLSPool(HTTPSConnectionPool):
    ConnectionCls = _TLSConnection


_POOLS = {"http": _Pool, "https": _TLSPool}


class DeadlineAdapter(HTTPAdapter):
    """Keeps connections alive. Use it only inside `within`."""

    def init_poolmanager(self, *args: Any, **kwargs: Any) -> None:
        super().init_poolmanager(*args, **kwargs)
        self.poolmanager.pool_classes_by_scheme = _POOLS

    def proxy_manager_for(self, proxy: str, **kwargs: Any) -> Any:
        if proxy.lower().startswith("socks"):
            raise OSError("a SOCKS proxy is not supported: list the issuer's host in NO_PROXY")
        manager = super().proxy_manager_for(proxy, **kwargs)
        manager.pool_classes_by_scheme = _POOLS
        return manager
