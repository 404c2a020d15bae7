"""Progress as whole lines, which read the same in a terminal and in a log file."""

import logging
import time
from collections.abc import Mapping
from datetime import timedelta

logger = logging.getLogger(__name__)
_QUIET_SECONDS = 15


class Progress:
    def __init__(self, done: float) -> None:
        self._done_at_start = done
        self._started = self._shown = time.monotonic()

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._shown >= _QUIET_SECONDS

    def show(self, done: float, position: str, values: Mapping[str, float]) -> None:
        """`done` is the share of the whole run, from 0 to 1."""
        self._shown = time.monotonic()
        pace = (self._shown - self._started) / max(done - self._done_at_start, 1e-9)
        left = timedelta(seconds=round(min(pace * (1 - done), 1e9)))
        details = "".join(f"  {name} {value:.4g}" for name, value in values.items())
        logger.info("%3d%%  %s left  %s%s", 100 * done, left, position, details)
