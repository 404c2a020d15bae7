"""How many threads compute, and how they wait for each other when the machine is busy."""

import ctypes
import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import torch

from asrkit.machine.runtime import usable_cores

logger = logging.getLogger(__name__)

_MAX_DEFAULT_THREADS = 16  # beyond that, small matrix multiplications only slow each other
_LOOK_SECONDS = 0.25
_BUSY_SHARE = 0.15  # of the time, that threads are ready to run and have no core
_CALM_LOOKS = 12  # in a row, before the machine counts as idle again


def training_threads(neighbours: int) -> int:
    """The threads to train with: OMP_NUM_THREADS, or else the cores shared among `neighbours`."""
    share = min(max(usable_cores() // neighbours, 1), _MAX_DEFAULT_THREADS)
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if not asked.isdecimal() or not int(asked):
        return share
    if int(asked) < share:
        logger.info("OMP_NUM_THREADS allows %s of %d cores; --threads overrides it", asked, share)
    return int(asked)


@contextmanager
def yielding_when_busy() -> Iterator[None]:
    """While other work takes some of our cores, have torch's threads sleep instead of spin.

    A thread that spins for a partner which has no core wastes its whole time slice, at each of a
    step's hundreds of meetings. Always sleeping would slow an idle machine, and fewer threads
    would round differently. This changes no result.
    """
    library = ctypes.CDLL(torch._C.__file__) if sys.platform == "linux" else None
    start_team = getattr(library, "GOMP_parallel", None)
    is_chosen = os.environ.keys() & {"OMP_WAIT_POLICY", "GOMP_SPINCOUNT"}
    if torch.get_num_threads() == 1 or is_chosen or not (start_team and seconds_without_a_core()):
        yield
        return
    done = threading.Event()
    watcher = threading.Thread(target=_watch, args=(start_team, done), daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


def seconds_without_a_core() -> float:
    """How long this process's threads have been ready to run and kept waiting. Linux tells."""
    total = 0
    for path in Path("/proc/self/task").glob("*/schedstat"):
        with suppress(OSError, IndexError):  # the thread has ended
            total += int(path.read_bytes().split()[1])
    return total / 1e9


def _watch(start_team: Callable[..., None], done: threading.Event) -> None:
    looks = _is_busy_now(done)

    def hold_a_sleeping_team() -> None:
        """GNU OpenMP fixes its spin count at start, but all but stops spinning while it has more
        threads than cores. These count until the thread that started them ends.
        """
        start_team(ctypes.CDLL(None).sched_yield, None, len(os.sched_getaffinity(0)) + 1, 0)
        calm = 0
        for is_busy in looks:
            if (calm := 0 if is_busy else calm + 1) == _CALM_LOOKS:
                return

    while any(looks):
        logger.debug("other work is taking some of the cores, so threads now wait by sleeping")
        holder = threading.Thread(target=hold_a_sleeping_team, daemon=True)
        holder.start()
        holder.join()


def _is_busy_now(done: threading.Event) -> Iterator[bool]:
    waited, then = seconds_without_a_core(), time.monotonic()
    while not done.wait(_LOOK_SECONDS):
        total, now = seconds_without_a_core(), time.monotonic()
        yield total - waited > _BUSY_SHARE * (now - then)
        waited, then = total, now
