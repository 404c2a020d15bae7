"""Batch normalisation whose running statistics can be held still."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.modules.batchnorm import _BatchNorm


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


def as_already_counted(model: nn.Module) -> Callable[[Any], Any]:
    """Return a decorator for running the model again as it runs now, but counting nothing."""
    norms = [module for module in model.modules() if isinstance(module, _BatchNorm)]
    now = {norm: norm.track_running_stats for norm in norms}

    @contextmanager
    def again() -> Iterator[None]:
        with ExitStack() as undo:
            for norm, tracks in now.items():
                copies = {name: buffer.clone() for name, buffer in norm.named_buffers()}
                for name, value in {"track_running_stats": tracks, **copies}.items():
                    undo.callback(setattr, norm, name, getattr(norm, name))
                    setattr(norm, name, value)
            yield

    return again()
