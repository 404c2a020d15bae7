"""Input layers: from features to the encoder's width and frame rate."""

from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from asrkit.models.layers import Dropout

Length = TypeVar("Length", int, Tensor)

# (kernel, stride) of each convolution, by ESPnet1's name for the layer
CONVOLUTIONS = {
    "conv2d": ((3, 2), (3, 2)),
    "conv2d6": ((3, 2), (5, 3)),
    "conv2d8": ((3, 2), (3, 2), (3, 2)),
}


class ConvSubsampling(nn.Module):
    """Strided convolutions without padding, so no real output frame sees a padded input."""

    def __init__(self, name: str, features: int, channels: int, width: int) -> None:
        super().__init__()
        self.steps = CONVOLUTIONS[name]
        self.conv = nn.Sequential()
        for index, (kernel, stride) in enumerate(self.steps):
            self.conv.append(nn.Conv2d(channels if index else 1, channels, kernel, stride))
            self.conv.append(nn.ReLU(inplace=True))
        self.out = nn.Sequential(nn.Linear(channels * self._shrink(features), width))
        self.shortest_input = 1
        for kernel, stride in reversed(self.steps):
            self.shortest_input = (self.shortest_input - 1) * stride + kernel

    def output_lengths(self, lengths: Tensor) -> Tensor:
        return self._shrink(lengths).clamp(min=0)

    def forward(self, features: Tensor) -> Tensor:
        features = F.pad(features, (0, 0, 0, max(0, self.shortest_input - features.size(1))))
        # With the channel last in memory, the convolutions run about twice as fast.
        image = torch.permute(features[..., None], (0, 3, 1, 2))
        return self.out(self.conv(image).transpose(1, 2).flatten(2))

    def _shrink(self, length: Length) -> Length:
        for kernel, stride in self.steps:
            length = (length - kernel) // stride + 1
        return length


class LinearInput(nn.Sequential):
    """Keeps the frame rate. ESPnet1 ends it with a ReLU everywhere but in the Conformer."""

    shortest_input = 1

    def __init__(self, features: int, width: int, dropout: float, relu: bool = True) -> None:
        super().__init__(nn.Linear(features, width), nn.LayerNorm(width), Dropout(dropout))
        if relu:
            self.append(nn.ReLU())

    def output_lengths(self, lengths: Tensor) -> Tensor:
        return lengths
