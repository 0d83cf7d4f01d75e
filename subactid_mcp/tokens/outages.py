"""Tells operators why the control plane failed, without a line for every refused request."""

import logging
import math
from time import monotonic

logger = logging.getLogger("subactid_mcp")

_SECONDS_BETWEEN_LINES = 30


class OutageLog:
    def __init__(self, what_failed: str) -> None:
        self._what_failed = what_failed
        self._quiet_until = -math.inf

    def report(self, cause: Exception) -> None:
        if (now := monotonic()) >= self._quiet_until:
            self._quiet_until = now + _SECONDS_BETWEEN_LINES
            logger.warning("%s: %s", self._what_failed, str(cause))
