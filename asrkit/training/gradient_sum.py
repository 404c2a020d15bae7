"""Summing one optimiser's gradients over the ranks, during a window's last backward pass.

torch's DistributedDataParallel does the work. It is given the parameters and not the model, since
an objective calls its networks as it likes, and each optimiser has a backward pass of its own.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch._C._distributed_c10d import GradBucket
from torch.nn.parallel import DistributedDataParallel

from asrkit.training.ranks import Ranks, naming_lost_ranks


class GradientSum:
    """Every rank calls `during` or `afterwards` once in each window, and they need not agree which.

    A rank that lacks a gradient adds zeros. One that all lack stays absent.
    """

    def __init__(self, tensors: Sequence[Tensor], ranks: Ranks) -> None:
        self._tensors, self._holder = tensors, _Holder(tensors)
        with naming_lost_ranks():
            self._parallel: Any = DistributedDataParallel(
                self._holder,
                process_group=ranks.groups["device"],
                find_unused_parameters=True,
                gradient_as_bucket_view=True,
            )
        self._parallel.register_comm_hook(ranks.groups["device"], _sum)
        ranks.on_leaving.callback(setattr, self, "_parallel", None)

    def during(self, loss: Tensor, retain_graph: bool) -> None:
        """Run the backward pass. Each bucket of gradients is sent as soon as it is complete."""
        self._backward([loss], [torch.ones_like(loss)], retain_graph)

    def afterwards(self) -> None:
        """Sum the gradients as they are, by a backward pass that only hands them over."""
        pairs = list(zip(self._holder.own, self._tensors, strict=True))
        present = [(own, tensor.grad) for own, tensor in pairs if tensor.grad is not None]
        self._holder.zero_grad()
        self._backward([own.view_as(own) for own, _ in present], [grad for _, grad in present])
        for own, tensor in pairs:
            tensor.grad = own.grad

    def _backward(self, outputs: list[Tensor], grads: list[Tensor], keep: bool = False) -> None:
        with naming_lost_ranks():
            *outputs, anchor = self._parallel(*outputs)
            inputs = list(self._holder.parameters())
            grads = [*grads, torch.zeros_like(anchor)]
            torch.autograd.backward([*outputs, anchor], grads, keep, inputs=inputs)


class _Holder(nn.Module):
    def __init__(self, tensors: Sequence[Tensor]) -> None:
        super().__init__()
        self.anchor = nn.Parameter(tensors[0].new_zeros(()))  # so that no pass is empty
        self.idle = nn.Parameter(tensors[0].new_zeros(()))  # or torch warns that none is unused
        self.own = nn.ParameterList(tensors)

    def forward(self, *outputs: Tensor) -> list[Tensor]:
        return [*outputs, self.anchor.clone()]


def _sum(group: Any, bucket: GradBucket) -> torch.futures.Future[Tensor]:
    """In place of the mean: the loss is already divided by the counts of all ranks."""
    work = dist.all_reduce(bucket.buffer(), group=group, async_op=True)
    return work.get_future().then(lambda done: done.value()[0])
