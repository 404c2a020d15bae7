"""Losses that several objectives share. Each returns a sum."""

import math
from collections.abc import Sized

import torch
from torch import Tensor

from asrkit.models.layers import at_least_float32


def smoothed_divergence(logits: Tensor, targets: Tensor, smoothing: float = 0.0) -> Tensor:
    """KL divergence from 1 - ε on the target and ε / (V - 1) elsewhere. -1 marks padding."""
    log_probs = at_least_float32(logits).log_softmax(dim=-1)
    of_target = log_probs.gather(-1, targets.clamp(min=0)[..., None])[..., 0]
    divergence = -of_target
    if smoothing:
        confidence, other = 1 - smoothing, smoothing / (logits.size(-1) - 1)
        entropy = -confidence * math.log(confidence) - smoothing * math.log(other)
        divergence = -confidence * of_target - other * (log_probs.sum(dim=-1) - of_target) - entropy
    return divergence.masked_fill(targets < 0, 0).sum()


def prior_cross_entropy(logits: Tensor, targets: Tensor, prior: Tensor) -> Tensor:
    """Cross-entropy with one distribution, wherever there is a target."""
    log_probs = at_least_float32(logits).log_softmax(dim=-1)
    return -(log_probs * prior.to(log_probs)).sum(dim=-1).masked_fill(targets < 0, 0).sum()


def for_each_row(value: float, batch: Sized) -> Tensor:
    """The sum by which a setting is logged: its mean is then the same however rows are divided."""
    return torch.tensor(value * len(batch), dtype=torch.float64)
