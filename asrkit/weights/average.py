"""Checkpoint averaging."""

from collections.abc import Sequence
from pathlib import Path

from asrkit.weights.files import Weights, load_weights, require_fit


def average_weights(paths: Sequence[Path], part: str = "model") -> Weights:
    """Average floating-point tensors, in float64. Counters come from the first file."""
    first = load_weights(paths[0], part)
    sums = {name: value.double() for name, value in first.items() if value.is_floating_point()}
    for path in paths[1:]:
        weights = load_weights(path, part)
        require_fit(weights, first, path)
        sums = {name: total + weights[name] for name, total in sums.items()}
    return first | {name: (total / len(paths)).to(first[name]) for name, total in sums.items()}
