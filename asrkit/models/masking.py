"""Time masking inside an encoder of waveforms, which cannot have SpecAugment before it."""

import math

import torch
from torch import Tensor


def masked_spans(rows: int, frames: int, share: float, span: int) -> Tensor:
    """Draw a (batch, frames) mask, true on about that share of the frames. Spans may overlap."""
    chance = -math.expm1(math.log1p(-share) / span)
    starts = torch.rand(rows, frames + span - 1) < chance
    return starts.unfold(1, span, 1).any(dim=2)
