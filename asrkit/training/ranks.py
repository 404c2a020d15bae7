"""Data parallelism: the few exchanges that keep several processes identical."""

import gc
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from asrkit.data.stream import Share
from asrkit.errors import UserError

T = TypeVar("T")
_OF_A_BACKEND = re.compile("gloo|nccl|timed? ?out|connect", re.IGNORECASE)


@dataclass(frozen=True)
class Ranks:
    """This process among those that train together. Alone, every exchange is free."""

    share: Share = Share()
    device: torch.device = torch.device("cpu")
    # "host" is for small Python values, which should not wait for a GPU
    groups: dict[str, Any] = field(default_factory=dict)
    on_leaving: ExitStack = field(default_factory=ExitStack)  # what holds a group lets go of it

    @classmethod
    @contextmanager
    def join(cls, device: torch.device, url: str, timeout: float) -> Iterator["Ranks"]:
        """Meet the processes that `RANK` and `WORLD_SIZE` describe, as torchrun sets them."""
        share = Share(int(os.environ.get("RANK", "0")), int(os.environ.get("WORLD_SIZE", "1")))
        if share.size == 1:
            yield cls(device=device)
            return
        patience, backend = timedelta(seconds=timeout), "nccl" if device.type == "cuda" else "gloo"
        with naming_lost_ranks():
            dist.init_process_group(backend, url, patience, share.size, share.rank)
            groups = {
                name: dist.new_group(backend=kind, timeout=patience)
                for name, kind in (("host", "gloo"), ("device", backend))
            }
        yield (ranks := cls(share, device, groups))
        # A group's threads end only with its last reference, and one still tidying up as Python
        # exits aborts the process. torch never lets go of the default group, so that one is idle.
        ranks.on_leaving.close()
        dist.destroy_process_group()
        groups.clear()
        gc.collect()

    @property
    def is_first(self) -> bool:
        return self.share.rank == 0

    def gather(self, value: T) -> list[T]:
        """Every rank's value, in rank order."""
        values = [value] * self.share.size
        if self.share.size > 1:
            with naming_lost_ranks():
                dist.all_gather_object(values, value, self.groups["host"])
        return values

    def gather_on_first(self, value: T) -> list[T]:
        """Every rank's value on the first, and on the others their own: it may be large."""
        values = [value] * (self.share.size if self.is_first else 1)
        if self.share.size > 1:
            with naming_lost_ranks():
                dist.gather_object(value, values if self.is_first else None, 0, self.groups["host"])
        return values

    def synchronize_buffers(self, buffers: Iterable[Tensor]) -> None:
        """Average batch statistics, and take the largest of each counter."""
        if self.share.size == 1:
            return
        buffers = list(buffers)
        floats = [buffer for buffer in buffers if buffer.is_floating_point()]
        # Averaging differences from rank 0 leaves a constant buffer exactly as it was.
        firsts = [
            buffer.clone() if self.is_first else torch.zeros_like(buffer) for buffer in floats
        ]
        self._reduce(firsts, dist.ReduceOp.SUM)
        differences = [buffer - first for buffer, first in zip(floats, firsts, strict=True)]
        self._reduce(differences, dist.ReduceOp.SUM)
        for buffer, first, difference in zip(floats, firsts, differences, strict=True):
            buffer.copy_(first + difference / self.share.size)
        self._reduce(
            [buffer for buffer in buffers if buffer.dtype == torch.long], dist.ReduceOp.MAX
        )

    def _reduce(self, tensors: Sequence[Tensor], operation: Any) -> None:
        for dtype in dict.fromkeys(tensor.dtype for tensor in tensors):
            alike = [tensor for tensor in tensors if tensor.dtype == dtype]
            flat = torch.cat([tensor.flatten() for tensor in alike])
            with naming_lost_ranks():
                dist.all_reduce(flat, operation, self.groups["device"])
            for tensor, part in zip(alike, flat.split([t.numel() for t in alike]), strict=True):
                tensor.copy_(part.view_as(tensor))


@contextmanager
def naming_lost_ranks() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not (isinstance(error, dist.DistError) or _OF_A_BACKEND.search(str(error))):
            raise  # a backward pass has errors of its own
        raise UserError(
            f"lost contact with another training process ({str(error).splitlines()[0][:200]})",
            cure="See its messages for the cause, then continue with --resume auto.",
        ) from None
