"""Keeping pseudo-labels' token frequencies at those of real transcripts.

A model trained on little data mistakes rare tokens for common ones, and a student of its labels
learns to do so even more. A bias on the teacher's CTC scores works against that, in the spirit of
distribution alignment (Berthelot et al. 2020). The student and the decoder never see the bias.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from asrkit.training.frozen import FullPrecision

_MAX_BIAS = 2.5  # or a token that the speech does not hold would be forced into it
_RARE = 1e-3  # of all tokens. A rarer one's bias moves more slowly, as its count is mostly chance


class LabelBalance(FullPrecision):
    """Adds the bias, and steers it by how many of each token there are for each frame.

    A window's counts wait in buffers, which a skip restores and the ranks average. The bias moves
    only between updates, so it is the same however a window is divided.
    """

    wanted: Tensor
    bias: Tensor
    counts: Tensor
    frames: Tensor

    def __init__(
        self, size: int, transcripts: Sequence[Sequence[int]], frames: int, rate: float
    ) -> None:
        super().__init__()
        self.rate = rate
        self.register_buffer("wanted", _count(transcripts, size) / frames)
        self.register_buffer("bias", torch.zeros(size))
        self.register_buffer("counts", torch.zeros(size))
        self.register_buffer("frames", torch.zeros(()))

    def forward(self, log_probs: Tensor) -> Tensor:
        return (log_probs + self.bias).log_softmax(dim=-1)

    def observe(self, labels: Sequence[Sequence[int]], frames: int) -> None:
        self.counts += _count(labels, len(self.counts)).to(self.counts, non_blocking=True)
        self.frames += frames

    def adjust(self) -> None:
        """A token that no transcript has, such as the blank, keeps a bias of zero."""
        shortfall = self.wanted - self.counts / self.frames
        relative = shortfall / (self.wanted + _RARE * self.wanted.sum())
        self.bias += self.rate * relative.nan_to_num().masked_fill(self.wanted == 0, 0)
        self.bias.clamp_(-_MAX_BIAS, _MAX_BIAS)
        self.counts.zero_()
        self.frames.zero_()


def _count(rows: Sequence[Sequence[int]], size: int) -> Tensor:
    tokens = torch.tensor([token for row in rows for token in row], dtype=torch.long)
    return tokens.bincount(minlength=size)
