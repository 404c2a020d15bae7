"""Annealed Gaussian noise on the gradients."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from asrkit.config import option

_GROUP = 2**19  # values
_ROW = 4096  # torch's threads share out a look-up by rows


@dataclass(frozen=True)
class NoiseOptions:
    """Gradient noise. With t updates made, d = (t // duration + 1) ^ -exponent"""

    grad_noise: bool = option(False, "Add noise to the gradients, once for each update.")
    grad_noise_schedule: Literal["espnet", "neelakantan"] = option(
        "espnet",
        "Whether eta x d is the gradient noise's standard deviation (espnet) or its variance "
        "(neelakantan), d being its decay.",
    )
    grad_noise_eta: float = option(1.0, "The gradient noise's strength, eta.", at_least=0)
    grad_noise_duration: int | None = option(
        None,
        "Updates between steps down of the gradient noise: if not given, 100 for espnet and 1 "
        "for neelakantan.",
        at_least=1,
    )
    grad_noise_exponent: float = option(
        0.55, "The exponent by which the gradient noise decays.", at_least=0
    )
    grad_noise_order: Literal["before_clip", "after_clip"] = option(
        "before_clip",
        "When gradient noise is added. Before clipping, as in ESPnet1, noise and gradient "
        "shrink together.",
    )

    def deviation(self, updates: int) -> float:
        is_espnet = self.grad_noise_schedule == "espnet"
        duration = self.grad_noise_duration or (100 if is_espnet else 1)
        level = self.grad_noise_eta * math.pow(updates // duration + 1, -self.grad_noise_exponent)
        return level if is_espnet else math.sqrt(level)


class GradientNoise:
    """Has a generator of its own, so every rank draws the same and dropout is not disturbed."""

    def __init__(self, options: NoiseOptions, seed: int, device: torch.device) -> None:
        self.options = options
        self.before_clip = options.grad_noise and options.grad_noise_order == "before_clip"
        self.after_clip = options.grad_noise and not self.before_clip
        # With the bare seed, the first noise would repeat the draws that made the weights.
        own_seed = int(np.random.SeedSequence(seed).generate_state(1)[0])
        self._generator = torch.Generator(device).manual_seed(own_seed)

    def add_to(self, gradients: list[Tensor], updates: int) -> None:
        for group in _groups(gradients):
            sizes = [gradient.numel() for gradient in group]
            pieces = _normals(sum(sizes), self._generator).split(sizes)
            noise = [piece.view_as(like) for piece, like in zip(pieces, group, strict=True)]
            torch._foreach_add_(group, noise, alpha=self.options.deviation(updates))

    def state_dict(self) -> dict[str, Tensor]:
        return {self._generator.device.type: self._generator.get_state()}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        if self._generator.device.type in state:
            self._generator.set_state(state[self._generator.device.type])


def _groups(tensors: list[Tensor]) -> Iterable[list[Tensor]]:
    """Neighbours whose noise is drawn at once: few calls, and never a copy of the whole model."""
    groups = defaultdict(list)
    for tensor, end in zip(tensors, accumulate(map(Tensor.numel, tensors)), strict=True):
        groups[end // _GROUP].append(tensor)
    return groups.values()


def _normals(count: int, generator: torch.Generator) -> Tensor:
    """On the CPU torch draws them one by one. A faster generator's 16 bits pick a quantile."""
    if generator.device.type != "cpu":
        return torch.randn(count, generator=generator, device=generator.device)
    rows = count // _ROW + 1
    source = np.random.SFC64(int(torch.randint(2**62, (), generator=generator)))
    draws = torch.from_numpy(source.random_raw(rows * _ROW // 4).view(np.uint16))
    return _quantiles().expand(rows, -1).gather(1, draws.long().view(rows, _ROW)).view(-1)[:count]


@cache
def _quantiles() -> Tensor:
    """65,536 equally likely values of a standard normal, the largest 4.3."""
    quantiles = torch.special.ndtri((torch.arange(2**16, dtype=torch.float64) + 0.5) / 2**16)
    return (quantiles / quantiles.std(correction=0)).float()
