"""One fault's run: what was sent, and which answers the fault excuses or demands."""

import math
import time

from tests.stress.limits import PATIENCE
from tests.stress.traffic import Traffic


class Trial:
    def __init__(self, server, plane, database, size):
        self.server, self.plane, self.database, self.size = server, plane, database, size
        self.traffic = Traffic(server.port, plane)
        #: The answers that may stand in for the right one, and the kinds of call that may get them.
        self.excuses, self.excused = set(), ()
        #: The kinds of call that must not run while the fault holds.
        self.barred = ()
        self.began = self.ended = math.inf
        self.slowest_local_call = math.inf
        self.most_rows_from_strangers = math.inf
        #: How long the fault itself outlasts its end, in connections that are still open.
        self.settling = 0
        self.replaces_workers = self.loses_lines = False
        self.notes, self.problems = [], []

    def require(self, holds, problem):
        if not holds:
            self.problems.append(problem)

    def hold(self, fault):
        """Keep a fault up for its time, and until it has shown in an answer if it should."""
        with fault:
            self.began = time.monotonic()
            time.sleep(self.size.seconds)
            while not self._has_shown() and time.monotonic() < self.began + PATIENCE / 4:
                time.sleep(0.1)
            self.require(self._has_shown(), "the fault never showed in an answer")
            self.ended = time.monotonic()

    def hold_under_load(self, fault):
        with self.traffic.flowing():
            time.sleep(0.2)
            self.hold(fault)
            time.sleep(0.2)

    def _has_shown(self):
        return not self.excuses or any(call.answer in self.excuses for call in self.traffic.calls)
