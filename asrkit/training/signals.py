"""Stopping on request, at a point from which training can go on."""

import signal
from dataclasses import dataclass
from types import FrameType

from asrkit.launch import requeue


@dataclass
class StopRequest:
    received: bool = False
    interrupted: bool = False

    @property
    def is_due(self) -> bool:
        return self.received or requeue.time_is_short()

    def handle(self, number: int, _frame: FrameType | None) -> None:
        if number == signal.SIGINT and self.interrupted:
            raise KeyboardInterrupt  # a second Ctrl-C does not wait
        self.interrupted |= number == signal.SIGINT
        self.received = True
