"""Input layers: from features to the encoder's width and frame rate."""

import math
from collections.abc import Sequence
from typing import TypeVar, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from asrkit.models.encoders.tiled_convolutions import convolve_twice, suits_tiles
from asrkit.models.layers import Dropout
from asrkit.models.linear import linear

Length = TypeVar("Length", int, Tensor)
Steps = Sequence[tuple[int, int]]  # the kernel and stride of each convolution

# By ESPnet1's name for the layer
CONVOLUTIONS = {
    "conv2d": ((3, 2), (3, 2)),
    "conv2d6": ((3, 2), (5, 3)),
    "conv2d8": ((3, 2), (3, 2), (3, 2)),
}


def shrunk(length: Length, steps: Steps) -> Length:
    for kernel, stride in steps:
        length = (length - kernel) // stride + 1
    return length


def receptive_field(steps: Steps) -> int:
    """The shortest input that gives an output."""
    length = 1
    for kernel, stride in reversed(steps):
        length = (length - 1) * stride + kernel
    return length


class ConvSubsampling(nn.Module):
    """Strided convolutions without padding, so no real output frame sees a padded input."""

    def __init__(self, name: str, features: int, channels: int, width: int) -> None:
        super().__init__()
        self.steps = CONVOLUTIONS[name]
        self.conv = nn.Sequential()
        for index, (kernel, stride) in enumerate(self.steps):
            self.conv.append(nn.Conv2d(channels if index else 1, channels, kernel, stride))
            self.conv.append(nn.ReLU(inplace=True))
        self.out = nn.Sequential(nn.Linear(channels * shrunk(features, self.steps), width))
        self.shortest_input = receptive_field(self.steps)
        self.stride = math.prod(stride for _, stride in self.steps)

    def output_lengths(self, lengths: Tensor) -> Tensor:
        return shrunk(lengths, self.steps).clamp(min=0)

    def forward(self, features: Tensor) -> Tensor:
        features = F.pad(features, (0, 0, 0, max(0, self.shortest_input - features.size(1))))
        image, out = self._convolve(features), cast(nn.Linear, self.out[0])
        # The weights are smaller than the image, so it is they that are put in the other's order.
        weight = out.weight.unflatten(1, (image.size(1), -1)).transpose(1, 2).flatten(1)
        return linear(torch.permute(image, (0, 2, 3, 1)).flatten(2), weight, out.bias)

    def _convolve(self, features: Tensor) -> Tensor:
        """Convolve with the channels last in memory, which is about twice as fast."""
        first, second = cast(nn.Conv2d, self.conv[0]), cast(nn.Conv2d, self.conv[2])
        if suits_tiles(features, first.out_channels):
            return self.conv[4:](convolve_twice(features, first, second))
        return self.conv(torch.permute(features[..., None], (0, 3, 1, 2)))


class LinearInput(nn.Sequential):
    """Keeps the frame rate. ESPnet1 ends it with a ReLU everywhere but in the Conformer."""

    stride = 1

    def __init__(self, features: int, width: int, dropout: float, relu: bool = True) -> None:
        super().__init__(nn.Linear(features, width), nn.LayerNorm(width), Dropout(dropout))
        if relu:
            self.append(nn.ReLU())

    def output_lengths(self, lengths: Tensor) -> Tensor:
        return lengths
