"""What a frame may see when speech is encoded in chunks: its own chunk, and some of the past.

Layers mix frames only through their `Padding`. `InChunks` masks a whole utterance, and `OneChunk`
gives the same result a chunk at a time, so that one set of layers serves training and live speech.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

from asrkit.models.padding import Padding


class InChunks(Padding):
    def __init__(self, lengths: Tensor, like: Tensor, size: int, left_context: int) -> None:
        super().__init__(lengths, like)
        self._size, self._left_context = size, left_context

    @cached_property
    def visible(self) -> Tensor:
        time = torch.arange(self.valid.size(1), device=self.device)
        since_start = time - (time - time % self._size)[:, None]  # of each query's chunk
        is_near = (since_start >= -self._left_context) & (since_start < self._size)
        return (is_near & self.keys) | (time == time[:, None])  # so that padding sees something

    def convolved(self, convolve: Callable[[Tensor], Tensor], x: Tensor, reach: int) -> Tensor:
        """Dynamic chunk convolution (Li et al. 2023): zeros follow each chunk."""
        rows, time, width = x.shape
        chunks = F.pad(x, (0, 0, reach, -time % self._size)).unfold(
            1, reach + self._size, self._size
        )
        return convolve(chunks.flatten(0, 1).mT)[:, reach:].reshape(rows, -1, width)[:, :time]


class OneChunk(Padding):
    """Hands each part of the layers, in their order, the frames that it had before.

    The first of the `state` is (rows, left context, 1), and 1 where a past frame exists.
    """

    def __init__(self, like: Tensor, state: Sequence[Tensor]) -> None:
        self.device, self._pasts, self.state_after = like.device, iter(state), list[Tensor]()
        ones = torch.ones_like(like[..., :1])
        self.valid = ones[..., 0] > 0
        self.visible = self.with_past(ones)[:, None, None, :, 0] > 0

    def with_past(self, x: Tensor) -> Tensor:
        seen = torch.cat([next(self._pasts), x], dim=1)
        self.state_after.append(seen[:, x.size(1) :])
        return seen

    def convolved(self, convolve: Callable[[Tensor], Tensor], x: Tensor, reach: int) -> Tensor:
        return convolve(self.with_past(x))[:, reach:]
