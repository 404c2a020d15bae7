"""Sequence packing: a batch as one row, so that no work goes into its padding."""

import torch
from torch import Tensor

from asrkit.models.padding import Encoded, Padding

# The row's length is a multiple of this. oneDNN compiles its kernels for each new shape, which in
# bfloat16 takes ten times as long as to run them.
_GRAIN = 16


class Packing:
    """Lays rows end to end, each with a `gap` after it that convolutions do not reach across.

    The lengths and the gap count the encoder's output frames.
    """

    def __init__(self, lengths: Tensor, gap: int) -> None:
        self._lengths, self._slots = lengths, lengths + gap
        self._slots[-1] += -self._slots.sum() % _GRAIN

    def pack(self, features: Tensor, stride: int) -> Tensor:
        """Turn (batch, time, size) into one row, of which `stride` frames make an output frame."""
        rows, times = _rows_and_times(self._slots * stride)
        return _frames_at(features, rows * features.size(1) + times.clamp(max=features.size(1) - 1))

    def padding(self, like: Tensor) -> Padding:
        rows, times = _rows_and_times(self._slots)
        return Padding.where((times < self._lengths[rows])[None, : like.size(1)], like)

    def unpack(self, packed: Encoded, time: int) -> Encoded:
        """Back to rows of so many frames."""
        starts = self._slots.cumsum(0) - self._slots
        places = (starts[:, None] + torch.arange(time)).clamp(max=packed.frames.size(1) - 1)
        frames, *inner = (
            _frames_at(x, places.flatten()).view(*places.shape, -1)
            for x in (packed.frames, *packed.inner)
        )
        encoded = Encoded.of(frames, self._lengths)
        encoded.inner = inner
        return encoded


def _rows_and_times(slots: Tensor) -> tuple[Tensor, Tensor]:
    """Where each frame of the one row comes from."""
    rows = torch.repeat_interleave(slots)
    return rows, torch.arange(len(rows)) - (slots.cumsum(0) - slots)[rows]


def _frames_at(x: Tensor, places: Tensor) -> Tensor:
    return x.flatten(0, 1).index_select(0, places.to(x.device, non_blocking=True))[None]
