"""UnivNet's generator (Jang et al. 2021): noise, shaped by kernels that the features predict."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.parametrizations import weight_norm

from asrkit.config import option
from asrkit.errors import UserError
from asrkit.models.options import width_option

SLOPE = 0.2  # of every leaky ReLU
_DILATIONS = 1, 3, 9, 27
_TAPS = 3
_STAGES, _PREDICTOR_BLOCKS = 3, 3


@dataclass(frozen=True)
class UnivNetOptions:
    """UnivNet's generator"""

    channels: int = option(
        16, "Channels of the generator: 16 or 32 in the paper.", at_least=1, at_most=1024
    )
    noise_dim: int = width_option(64, "Values of noise that it is given for each frame.")
    predictor_channels: int = width_option(64, "Channels of the networks that predict the kernels.")
    upsample_rates: tuple[int, ...] = option(
        (),
        "The factor of each stage, as in 8,8,4. Their product is the frame shift in samples, which "
        "is otherwise divided into three.",
        at_least=1,
    )

    def rates_for(self, shift: int) -> tuple[int, ...]:
        if not self.upsample_rates:
            return _even_factors(shift)
        if (product := math.prod(self.upsample_rates)) != shift:
            raise UserError(f"upsample-rates make {product} samples, and a frame has {shift}")
        return self.upsample_rates


class UnivNet(nn.Module):
    def __init__(self, feature_size: int, shift: int, options: UnivNetOptions) -> None:
        super().__init__()
        self.noise_dim = options.noise_dim
        self.first = _convolution(options.noise_dim, options.channels, 7)
        self.stages = nn.ModuleList(
            _Stage(feature_size, rate, options) for rate in options.rates_for(shift)
        )
        self.last = _convolution(options.channels, 1, 7)

    def forward(self, features: Tensor, noise: Tensor) -> Tensor:
        """From (batch, frames, size) of each to (batch, frames x shift) samples."""
        x = self.first(noise.mT)
        for stage in self.stages:
            x = stage(x, features.mT)
        return self.last(F.leaky_relu(x, SLOPE))[:, 0].tanh()


class _Stage(nn.Module):
    """Upsamples, then filters through gated location-variable convolutions."""

    def __init__(self, feature_size: int, rate: int, options: UnivNetOptions) -> None:
        super().__init__()
        width, odd = options.channels, rate % 2
        self.rate = rate
        self.upsample = weight_norm(
            nn.ConvTranspose1d(width, width, 2 * rate, rate, rate // 2 + odd)
        )
        self.dilated = nn.ModuleList(_convolution(width, width, _TAPS, d) for d in _DILATIONS)
        self.predictor = _KernelPredictor(feature_size, options)

    def forward(self, x: Tensor, features: Tensor) -> Tensor:
        x = self.upsample(F.leaky_relu(x, SLOPE))
        x = F.pad(x, (0, self.rate % 2))  # an odd rate comes out a sample short
        for dilated, kernels in zip(self.dilated, self.predictor(features), strict=True):
            y = F.leaky_relu(dilated(F.leaky_relu(x, SLOPE)), SLOPE)
            gates, values = location_variable_convolution(y, *kernels).chunk(2, dim=1)
            x = x + gates.sigmoid() * values.tanh()
        return x


class _KernelPredictor(nn.Module):
    def __init__(self, feature_size: int, options: UnivNetOptions) -> None:
        super().__init__()
        hidden, self._outputs = options.predictor_channels, 2 * options.channels

        def layer(inputs: int, taps: int) -> list[nn.Module]:
            return [_convolution(inputs, hidden, taps), nn.LeakyReLU(SLOPE)]

        self.first = nn.Sequential(*layer(feature_size, 5))
        self.blocks = nn.ModuleList(
            nn.Sequential(*layer(hidden, 3), *layer(hidden, 3)) for _ in range(_PREDICTOR_BLOCKS)
        )
        values = self._outputs * (options.channels * _TAPS + 1)  # a bias after each row of taps
        # A convolution of three frames, as a product that leaves each frame's kernel in one piece
        self.outputs = nn.ModuleList(weight_norm(nn.Linear(3 * hidden, values)) for _ in _DILATIONS)

    def forward(self, features: Tensor) -> list[tuple[Tensor, Tensor]]:
        """For each layer, the weights and the biases of each frame."""
        x = self.first(features)
        for block in self.blocks:
            x = x + block(x)
        context = F.pad(x, (1, 1)).unfold(2, 3, 1).transpose(1, 2).flatten(2)
        kernels = (output(context).unflatten(2, (-1, self._outputs)) for output in self.outputs)
        return [(kernel[:, :, :-1].mT, kernel[:, :, -1]) for kernel in kernels]


def location_variable_convolution(x: Tensor, weights: Tensor, biases: Tensor) -> Tensor:
    """Convolve each frame's stretch of (batch, channels, samples) with that frame's own kernel.

    The weights are (rows, frames, outputs, taps x channels), the biases (rows, frames, outputs).
    """
    taps, samples = weights.size(3) // x.size(1), x.size(2)
    padded = F.pad(x, (taps // 2, taps // 2))
    shifted = (padded[..., tap : tap + samples] for tap in range(taps))
    windows = torch.cat([s.unflatten(2, (weights.size(1), -1)).transpose(1, 2) for s in shifted], 2)
    return (weights @ windows + biases[..., None]).transpose(1, 2).flatten(2)


def _convolution(inputs: int, outputs: int, taps: int, dilation: int = 1) -> nn.Module:
    padding = dilation * (taps // 2)
    return weight_norm(nn.Conv1d(inputs, outputs, taps, padding=padding, dilation=dilation))


def _even_factors(number: int) -> tuple[int, ...]:
    """Three that are as alike as can be, the largest first."""
    factors = []
    for left in range(_STAGES, 0, -1):
        divisors = (d for d in range(1, number + 1) if number % d == 0)
        factors.append(next(d for d in divisors if d**left >= number))
        number //= factors[-1]
    return tuple(sorted(factors, reverse=True))
