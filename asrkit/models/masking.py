"""Masking inside an encoder of waveforms, which cannot have SpecAugment before it."""

import math

import torch
from torch import Tensor

_SPAN = 10  # frames, as in wav2vec 2.0's pretraining


def masked_spans(x: Tensor, share: float) -> Tensor:
    """Draw a (batch, frames) mask of about that share of `x`'s frames. Spans may overlap."""
    chance = -math.expm1(math.log1p(-share) / _SPAN)
    starts = torch.rand(len(x), x.size(1) + _SPAN - 1) < chance
    return starts.unfold(1, _SPAN, 1).any(dim=2).to(x.device, non_blocking=True)


def with_frequencies_varied(x: Tensor, warp: float) -> Tensor:
    """Stretch each row of (batch, bins, frames) in frequency, and mask two of its bands.

    The stretch is by up to `warp` either way (Jaitly and Hinton 2013). A band is up to twice that.
    """
    bins = torch.arange(count := x.size(1))
    factors, starts, widths = torch.rand(len(x), 5, 1).split([1, 2, 2], dim=1)
    sources = (bins * (1 + warp * (2 * factors - 1))).clamp(max=count - 1).mT
    mixing = (1 - (sources - bins).abs()).clamp(min=0)  # (batch, new bins, old bins)
    widths = 2 * warp * count * widths
    places = bins - starts * (count - widths)
    is_masked = ((places >= 0) & (places < widths)).any(dim=1)
    with torch.autocast(x.device.type, enabled=False):
        return (mixing * ~is_masked[..., None]).to(x, non_blocking=True) @ x
