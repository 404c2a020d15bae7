"""ESPnet2's default front end and its normalisation, before one of our encoders."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from asrkit.config import option
from asrkit.config.limits import MAX_SAMPLE_RATE
from asrkit.errors import UserError
from asrkit.models.encoders.interface import Encoder
from asrkit.models.masking import masked_spans
from asrkit.models.padding import Encoded

_MIN_POWER, _MIN_DEVIATION = 1e-10, 1e-20


@dataclass(frozen=True)
class FrontEndOptions:
    """By ESPnet2's names, with its defaults"""

    fs: int = option(16_000, at_least=1000, at_most=MAX_SAMPLE_RATE)
    n_fft: int = option(512, at_least=2, at_most=8192)
    win_length: int | None = option(None, at_least=1)
    hop_length: int = option(128, at_least=16, at_most=8192)
    window: Literal["hann", "hamming", "blackman", "bartlett"] | None = option("hann")
    center: bool = option(True)
    n_mels: int = option(80, at_least=1, at_most=1024)
    normalize: Literal["global_mvn", "utterance_mvn"] | None = option("utterance_mvn")
    norm_means: bool = option(True)
    norm_vars: bool = option(False)

    def __post_init__(self) -> None:
        if (self.win_length or 0) > self.n_fft:
            raise UserError("win_length is above n_fft")


class FrontEnd(nn.Module):
    """Log mel filterbanks. The mel matrix and any global statistics are among the weights."""

    melmat: Tensor
    mean: Tensor
    std: Tensor
    fourier: Tensor

    def __init__(self, options: FrontEndOptions) -> None:
        super().__init__()
        self.options, self._margin = options, options.center * (options.n_fft // 2)
        self.register_buffer("melmat", torch.zeros(options.n_fft // 2 + 1, options.n_mels))
        if options.normalize == "global_mvn":
            self.register_buffer("mean", torch.zeros(options.n_mels))
            self.register_buffer("std", torch.ones(options.n_mels))
        self.register_buffer("fourier", _windowed_fourier(options), persistent=False)

    def output_lengths(self, lengths: Tensor) -> Tensor:
        size, hop = self.options.n_fft, self.options.hop_length
        return (lengths + 2 * self._margin - size + hop).clamp(min=0) // hop

    def forward(self, samples: Tensor, lengths: Tensor) -> Tensor:
        """Map (batch, samples) to (batch, frames, mels). Each row is mirrored at its own ends."""
        last = lengths.to(samples.device)[:, None] - 1
        times = torch.arange(samples.size(1) + 2 * self._margin, device=samples.device)
        places = (last - (last - (times - self._margin).abs()).abs()).clamp(min=0)
        mirrored = samples.gather(1, places)[:, None]
        real, imaginary = F.conv1d(mirrored, self.fourier, stride=self.options.hop_length).chunk(
            2, 1
        )
        x = ((real.square() + imaginary.square()).mT @ self.melmat).clamp(min=_MIN_POWER).log()
        frames = self.output_lengths(last + 1)[..., None]
        valid = torch.arange(x.size(1), device=x.device)[:, None] < frames
        return self._normalized(x * valid, valid, frames.clamp(min=1)) * valid

    def _normalized(self, x: Tensor, valid: Tensor, frames: Tensor) -> Tensor:
        options = self.options
        if options.normalize is None:
            return x
        if options.normalize == "global_mvn":
            mean, deviation = self.mean, self.std
        else:
            mean = x.sum(dim=1, keepdim=True) / frames
            variance = ((x - mean) * valid).square().sum(dim=1, keepdim=True) / frames
            deviation = variance.sqrt().clamp(min=_MIN_DEVIATION)
        x = x - mean if options.norm_means else x
        return x / deviation if options.norm_vars else x


def _windowed_fourier(options: FrontEndOptions) -> Tensor:
    """The short-time Fourier transform as a convolution's weights, which ONNX can run."""
    size, length = options.n_fft, options.win_length or options.n_fft
    shape = getattr(torch, f"{options.window}_window") if options.window else torch.ones
    before = (size - length) // 2
    window = F.pad(shape(length, dtype=torch.float64), (before, size - length - before))
    angles = torch.arange(size // 2 + 1)[:, None] * torch.arange(size).double() * math.tau / size
    return (torch.cat([angles.cos(), angles.sin()]) * window)[:, None].float()


class WithFrontEnd(Encoder):
    def __init__(self, options: FrontEndOptions, network: Encoder, mask_share: float) -> None:
        super().__init__(1, network.width)
        self.sample_rate, self._mask_share = options.fs, mask_share
        self.front_end, self.network = FrontEnd(options), network

    def output_lengths(self, lengths: Tensor) -> Tensor:
        return self.network.output_lengths(self.front_end.output_lengths(lengths))

    def forward(self, features: Tensor, lengths: Tensor) -> Encoded:
        with torch.autocast(features.device.type, enabled=False):
            x = self.front_end(features[..., 0], lengths)
        if self.training and self._mask_share:
            x = x.masked_fill(masked_spans(x, self._mask_share)[..., None], 0)
        return self.network(x, self.front_end.output_lengths(lengths))

    def checkpointed_parts(self) -> list[nn.Module]:
        return self.network.checkpointed_parts()
