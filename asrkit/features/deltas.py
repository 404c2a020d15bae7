"""Kaldi's delta features."""

import numpy as np

_FIRST = np.arange(-2, 3) / 10  # the slope of a line through five frames
_FILTERS = np.stack([np.eye(9)[4], np.pad(_FIRST, 2), np.convolve(_FIRST, _FIRST)])


def with_deltas(features: np.ndarray) -> np.ndarray:
    """Append the first and second differences, repeating the frames at the edges."""
    if not len(features):
        return features
    extended = np.pad(features, ((4, 4), (0, 0)), mode="edge")
    windows = np.lib.stride_tricks.sliding_window_view(extended, 9, axis=0)
    stacked = np.einsum("tdw,ow->tod", windows, _FILTERS)
    return np.asarray(stacked.reshape(len(features), -1), np.float32)
