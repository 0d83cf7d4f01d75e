"""The one pipe that all workers log to. It is named, so its reader can leave and come back."""

import os
import select
import threading
from contextlib import contextmanager


class StderrPipe:
    def __init__(self, path):
        self.path = path
        self._received = bytearray()
        self._lock = threading.Lock()
        self._pause = 0
        os.mkfifo(path)
        self.open()

    def open(self):
        self._pipe = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK)
        self._leaving = threading.Event()
        self._reader = threading.Thread(target=self._follow, daemon=True)
        self._reader.start()

    def close(self):
        self._leaving.set()
        self._reader.join()
        os.close(self._pipe)

    def _follow(self):
        while not self._leaving.wait(self._pause or 0.005):
            self._read(1500 if self._pause else 1 << 20)

    def _read(self, most):
        with self._lock:
            if select.select([self._pipe], [], [], 0)[0]:
                self._received += os.read(self._pipe, most)

    def take_lines(self):
        """Return the lines that were written since the last time."""
        self._read(1 << 20)
        with self._lock:
            *lines, self._received = self._received.split(b"\n")
        return lines

    @contextmanager
    def closed(self):
        self.close()
        try:
            yield
        finally:
            self.open()

    @contextmanager
    def backed_up(self):
        """Read slowly. Writers then queue at a full pipe, which is when lines would mix."""
        self._pause = 0.01
        try:
            yield
        finally:
            self._pause = 0
