"""Batch normalisation whose running statistics can be held still."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import Tensor, nn
from torch.nn import functional as F


class FrameBatchNorm(nn.BatchNorm1d):
    """Batch normalisation of (frames, width). Freezing its weights freezes its statistics too."""

    def forward(self, input: Tensor) -> Tensor:
        if self.weight.requires_grad and len(input) > 1:
            return super().forward(input)
        mean, variance = self.running_mean, self.running_var
        return F.batch_norm(input, mean, variance, self.weight, self.bias, eps=self.eps)


@contextmanager
def unrecorded_statistics(model: nn.Module) -> Iterator[None]:
    """Batches are still normalised by their own statistics, but the running ones stay put."""
    norms = [module for module in model.modules() if isinstance(module, FrameBatchNorm)]
    for norm in norms:
        norm.track_running_stats = False
    try:
        yield
    finally:
        for norm in norms:
            norm.track_running_stats = True
