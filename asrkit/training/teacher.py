"""A teacher: the exponential moving average of a model's weights."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn

from asrkit.config import option
from asrkit.errors import UserError

Model = TypeVar("Model", bound=nn.Module)


@dataclass(frozen=True)
class AverageOptions:
    """Weight average. Either option keeps a teacher, which is validated and can be decoded"""

    ema_decay: float | None = option(
        None,
        "Keep an exponential moving average (EMA) of the weights, which retains this share at "
        "each update.",
        at_least=0,
        at_most=1,
    )
    ema_half_life: float | None = option(
        None,
        "Keep an EMA of the weights with this half-life in updates, in place of ema-decay.",
        at_least=1,
    )

    def __post_init__(self) -> None:
        if self.ema_decay is not None and self.ema_half_life is not None:
            raise UserError("ema-decay and ema-half-life say the same thing", cure="Give only one.")

    @property
    def decay(self) -> float | None:
        return 0.5 ** (1 / self.ema_half_life) if self.ema_half_life else self.ema_decay


class FullPrecision(nn.Module):
    """A module that is left as it is when the weights around it become fp16."""


class Frozen(FullPrecision, Generic[Model]):
    """A copy of a model that takes no gradients, and stays in eval mode."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model: Model = copy.deepcopy(model).requires_grad_(False)
        self.eval()

    def train(self, mode: bool = True) -> "Frozen[Model]":
        return super().train(False)

    @contextmanager
    def inference_mode(self) -> Iterator[torch.dtype]:
        """Turn gradients and autocast off, and give the type that the model's input must have."""
        weight = next(self.model.parameters())
        with torch.no_grad(), torch.autocast(weight.device.type, enabled=False):
            yield weight.dtype


class Teacher(Frozen[Model]):
    def __init__(self, student: Model) -> None:
        super().__init__(student)
        # Paired once, since a walk through the modules takes longer than the average. Moving a
        # module keeps its parameters but replaces its buffers, so of those the owners are paired.
        self._weights = list(zip(self.model.parameters(), student.parameters(), strict=True))
        modules = zip(self.model.modules(), student.modules(), strict=True)
        self._owners = [(mine, theirs) for mine, theirs in modules if [*mine.buffers(False)]]

    @torch.no_grad()
    def follow(self, decay: float) -> None:
        """teacher ← decay · teacher + (1 - decay) · student. Integer buffers are copied."""
        pairs: list[tuple[Tensor, Tensor]] = [*self._weights]
        for own, theirs in self._owners:
            pairs += zip(own.buffers(False), theirs.buffers(False), strict=True)
        averaged, targets = [], []
        for mine, target in pairs:
            if mine.is_floating_point() and decay:
                averaged.append(mine)
                targets.append(target.to(mine.dtype))
            else:
                mine.copy_(target)
        if averaged:
            torch._foreach_lerp_(averaged, targets, 1 - decay)
