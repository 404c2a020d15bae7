"""Time masking inside an encoder of waveforms, which cannot have SpecAugment before it."""

import math

import torch
from torch import Tensor

_SPAN = 10  # frames, as in wav2vec 2.0's pretraining


def masked_spans(x: Tensor, share: float) -> Tensor:
    """Draw a (batch, frames) mask of about that share of `x`'s frames. Spans may overlap."""
    chance = -math.expm1(math.log1p(-share) / _SPAN)
    starts = torch.rand(len(x), x.size(1) + _SPAN - 1) < chance
    return starts.unfold(1, _SPAN, 1).any(dim=2).to(x.device, non_blocking=True)
