"""Learning rates. `step` is 1 on an optimiser's first update."""

import math


def noam(step: int, factor: float, width: int, warmup: int) -> float:
    return factor / math.sqrt(width) * min(1 / math.sqrt(step), step / warmup**1.5)


def warmed_up(step: int, rate: float, initial_rate: float, warmup: int) -> float:
    """Rise in a straight line to `rate`, and stay there."""
    return rate if step >= warmup else initial_rate + (rate - initial_rate) * step / warmup


def inverse_sqrt_decay(step: int, warmup: int) -> float:
    return min(1.0, math.sqrt(max(warmup, 1) / step))


def cosine_decay(epoch: float, starts: float, ends: float) -> float:
    progress = (epoch - starts) / (ends - starts) if ends > starts else float(epoch >= starts)
    return (1 + math.cos(math.pi * min(max(progress, 0.0), 1.0))) / 2
