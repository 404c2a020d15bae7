"""Passing a request to stop on to child processes, and outliving it to learn how they end."""

import signal
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import RLock
from types import FrameType

# Schedulers warn with SIGUSR1, which Windows lacks.
STOP_SIGNALS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGUSR1")]


@dataclass
class Children:
    processes: list["subprocess.Popen[bytes]"] = field(default_factory=list)
    stopping: bool = False
    starting: RLock = field(default_factory=RLock)  # held by a thread that is adding a process

    def forward(self, number: int, _frame: FrameType | None = None) -> None:
        with self.starting:
            self.stopping = True
        for process in self.processes:
            # Ctrl-C has reached them already, and a second one would mean "do not even save".
            process.send_signal(signal.SIGTERM if number == signal.SIGINT else number)


@contextmanager
def forwarding_signals() -> Iterator[Children]:
    children = Children()
    with handling_stop_signals(children.forward):
        yield children


@contextmanager
def handling_stop_signals(handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    earlier = {number: signal.signal(number, handler) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, usual in earlier.items():
            signal.signal(number, usual)
