"""An input layer's first two convolutions on a CPU, as matrix products over cache-sized tiles.

In ESPnet1's models they are over half of the arithmetic, and the image between them is the largest
tensor of a step. Here that image is never whole: a tile of it is made, used and dropped, and made
again for the backward pass, which is cheap since it comes from one channel. The products are
batched with a tile for each thread, so a tile stays with the core that made it. oneDNN gets
one larger tile at a time, always of the same shape, and shares that among the threads itself.
"""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional as F

from asrkit.machine.onednn import bmm, suits_onednn
from asrkit.models.layers import at_least_float32

_TILE, _ONEDNN_TILE = 256, 1024  # positions of the output
_MIN_CHANNELS = 96  # with fewer, torch's own convolutions are faster


def suits_tiles(features: Tensor, channels: int) -> bool:
    """Tiles give the features no gradient, and a trace would fix their number."""
    return (
        channels >= _MIN_CHANNELS
        and not torch.jit.is_tracing()  # type: ignore[attr-defined]
        and features.is_cpu
        and _computed_type(features) in (torch.bfloat16, torch.float32, torch.float64)
        and features.numel() > 0
        and not features.requires_grad
    )


def convolve_twice(features: Tensor, first: nn.Conv2d, second: nn.Conv2d) -> Tensor:
    """Turn (batch, time, bins) into (batch, channels, time, bins), with a ReLU after each."""
    assert first.bias is not None and second.bias is not None
    dtype = _computed_type(features)
    patches = _windows(features.to(dtype), first).flatten(3)
    patches = F.pad(patches, (0, 1), value=1)  # the 1 meets the bias
    patches = _windows(patches, second).movedim(3, 5)
    positions = patches.shape[:3]
    output = _TwoProducts.apply(
        _tiled(patches),
        torch.cat([first.weight.flatten(1).T, first.bias[None]]).to(dtype),
        second.weight.permute(2, 3, 1, 0).flatten(0, 2).to(dtype),
        second.bias.to(dtype),
    )
    return output.relu_()[: positions.numel()].unflatten(0, positions).movedim(3, 1)


def _computed_type(features: Tensor) -> torch.dtype:
    return torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else features.dtype


def _windows(image: Tensor, conv: nn.Conv2d) -> Tensor:
    """What each output of the convolution sees, as two more dimensions at the end."""
    (height, width), (down, across) = conv.kernel_size, conv.stride
    return image.unfold(1, height, down).unfold(2, width, across)


def _tiled(patches: Tensor) -> Tensor:
    """Turn (batch, time, bins, ..., values) into (rounds, threads, a tile's patches, values)."""
    count = patches.shape[:3].numel()
    if patches.dtype == torch.bfloat16 or suits_onednn(patches):
        threads, rounds, grain = 1, math.ceil(count / _ONEDNN_TILE), _ONEDNN_TILE
    else:
        threads = torch.get_num_threads()
        rounds = math.ceil(count / (threads * _TILE))
        grain = rounds * threads
    tiles = patches.new_empty(count + -count % grain, *patches.shape[3:])
    tiles[:count].view(patches.shape).copy_(patches)
    tiles[count:] = 0
    return tiles.view(rounds, threads, -1, patches.size(-1))


class _TwoProducts(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, patches: Tensor, first: Tensor, second: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(patches, first, second)
        first, second = (weights.expand(patches.size(1), -1, -1) for weights in (first, second))
        taps = second.size(1) // first.size(2)
        output = patches.new_empty(patches.shape[:3].numel() // taps, len(bias))
        tiles = output.unflatten(0, (*patches.shape[:2], -1))
        for hidden, tile in zip(_hidden(patches, first, second), tiles, strict=True):
            torch.add(bmm(hidden, second, tile), bias, out=tile)
        return output

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, to_output: Tensor) -> tuple[None, Tensor, Tensor, Tensor]:
        patches, first, second = ctx.saved_tensors
        first, second = (weights.expand(patches.size(1), -1, -1) for weights in (first, second))
        to_first, to_second = (at_least_float32(w.new_zeros(w.shape)) for w in (first, second))
        to_tiles, buffer = to_output.unflatten(0, (*patches.shape[:2], -1)), patches.new_empty(0)
        for tile, hidden, to_tile in zip(
            patches, _hidden(patches, first, second), to_tiles, strict=True
        ):
            _add_product(to_second, hidden.mT, to_tile)
            to_hidden = bmm(to_tile.contiguous(), second.mT, buffer)
            torch.ops.aten.threshold_backward(to_hidden, hidden, 0, grad_input=to_hidden)
            _add_product(to_first, tile.mT, to_hidden.view(*tile.shape[:2], -1))
        return None, to_first.sum(dim=0), to_second.sum(dim=0), to_output.sum(dim=0)


def _hidden(patches: Tensor, first: Tensor, second: Tensor) -> Iterator[Tensor]:
    """Each round's first convolution, a row for each position of the second. Use each at once."""
    buffer = patches.new_empty(0)
    for tile in patches:
        yield bmm(tile, first, buffer).relu_().view(len(tile), -1, second.size(1))


def _add_product(total: Tensor, left: Tensor, right: Tensor) -> None:
    """Add a matrix product to a total in the total's type, since bfloat16 would lose the sum."""
    if total.dtype == left.dtype and not suits_onednn(left):
        total.baddbmm_(left, right)
    else:
        total += bmm(left, right)
