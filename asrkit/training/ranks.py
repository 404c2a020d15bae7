"""Data parallelism: the few exchanges that keep several processes identical."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from asrkit.data.stream import Share
from asrkit.errors import UserError

T = TypeVar("T")
_BUCKET_BYTES = 25 * 2**20


@dataclass(frozen=True)
class Ranks:
    """This process among those that train together. Alone, every exchange is free."""

    share: Share = Share()
    device: torch.device = torch.device("cpu")
    # "host" is for small Python values, which should not wait for a GPU
    groups: dict[str, Any] = field(default_factory=dict)

    @classmethod
    @contextmanager
    def join(cls, device: torch.device, url: str, timeout: float) -> Iterator["Ranks"]:
        """Meet the processes that `RANK` and `WORLD_SIZE` describe, as torchrun sets them."""
        share = Share(int(os.environ.get("RANK", "0")), int(os.environ.get("WORLD_SIZE", "1")))
        if share.size == 1:
            yield cls(device=device)
            return
        patience, backend = timedelta(seconds=timeout), "nccl" if device.type == "cuda" else "gloo"
        with _naming_lost_ranks():
            dist.init_process_group(backend, url, patience, share.size, share.rank)
            groups = {
                name: dist.new_group(backend=kind, timeout=patience)
                for name, kind in (("host", "gloo"), ("device", backend))
            }
        yield cls(share, device, groups)
        # A group's threads end only with its last reference, and one still tidying up as Python
        # exits aborts the process. torch never lets go of the default group, so that one is idle.
        dist.destroy_process_group()
        groups.clear()

    @property
    def is_first(self) -> bool:
        return self.share.rank == 0

    def gather(self, value: T) -> list[T]:
        """Every rank's value, in rank order."""
        values = [value] * self.share.size
        if self.share.size > 1:
            with _naming_lost_ranks():
                dist.all_gather_object(values, value, self.groups["host"])
        return values

    def sum_gradients(self, tensors: Sequence[Tensor]) -> None:
        """A rank that lacks a gradient adds zeros. One that all lack stays absent."""
        if self.share.size == 1:
            return
        present = self.gather([tensor.grad is not None for tensor in tensors])
        gradients = []
        for tensor, *ranks_have_it in zip(tensors, *present, strict=True):
            if any(ranks_have_it):
                if tensor.grad is None:
                    tensor.grad = torch.zeros_like(tensor)
                gradients.append(tensor.grad)
        self._reduce(gradients, dist.ReduceOp.SUM)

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
        for bucket in _buckets(tensors):
            flat = torch.cat([tensor.flatten() for tensor in bucket])
            with _naming_lost_ranks():
                dist.all_reduce(flat, operation, self.groups["device"])
            for tensor, part in zip(bucket, flat.split([t.numel() for t in bucket]), strict=True):
                tensor.copy_(part.view_as(tensor))


def _buckets(tensors: Sequence[Tensor]) -> Iterator[list[Tensor]]:
    bucket: list[Tensor] = []
    size = 0
    for tensor in tensors:
        if bucket and (size >= _BUCKET_BYTES or tensor.dtype != bucket[0].dtype):
            yield bucket
            bucket, size = [], 0
        bucket.append(tensor)
        size += tensor.nbytes
    if bucket:
        yield bucket


@contextmanager
def _naming_lost_ranks() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise UserError(
            f"lost contact with another training process ({str(error).splitlines()[0][:200]})",
            cure="See its messages for the cause, then continue with --resume auto.",
        ) from None
