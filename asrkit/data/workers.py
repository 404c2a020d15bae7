"""Loading ahead in worker processes."""

import atexit
import multiprocessing
import signal
from collections.abc import Callable, Generator, Iterable
from typing import Any, TypeVar

import torch
from torch.utils.data import DataLoader, Dataset

from asrkit.errors import UserError
from asrkit.launch.children import STOP_SIGNALS

Job = TypeVar("Job")
Loaded = TypeVar("Loaded")


def load_ahead(
    load: Callable[[Job], Loaded], jobs: Iterable[Job], workers: int, pin_memory: bool
) -> Generator[Loaded, None, None]:
    """Yield `load(job)` for each job, in order. Closing the generator ends the workers."""
    if workers:
        atexit.register(_kill_workers)
    for loaded in DataLoader(
        _Loader(load),
        batch_size=None,
        sampler=jobs,
        num_workers=workers,
        pin_memory=pin_memory,
        worker_init_fn=_ignore_stop_signals,
        generator=torch.Generator(),  # or starting would draw from dropout's generator
    ):
        if isinstance(loaded, UserError):
            raise loaded
        yield loaded


class _Loader(Dataset[Any]):
    def __init__(self, load: Callable[[Any], Any]) -> None:
        self.load = load

    def __getitem__(self, job: Any) -> Any:
        try:
            return self.load(job)
        except UserError as error:
            return error  # raised in a worker, it would arrive wrapped in a traceback


def _ignore_stop_signals(_worker: int) -> None:
    """Schedulers and Ctrl-C signal every process, but the trainer must still finish its window."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def _kill_workers() -> None:
    """After a crash, Python would send them SIGTERM and wait for ever."""
    for child in multiprocessing.active_children():
        if child.daemon:
            child.kill()
