"""The Conformer layer (Gulati et al. 2020)."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from asrkit.models.attention import Attention
from asrkit.models.layers import ACTIVATIONS, FeedForward, LayerShape, Residual, layer_norm
from asrkit.models.padding import Padding


class FrameBatchNorm(nn.BatchNorm1d):
    """Batch normalisation of (frames, width). Freezing its weights freezes its statistics too."""

    def forward(self, input: Tensor) -> Tensor:
        if self.weight.requires_grad and len(input) > 1:
            return super().forward(input)
        mean, variance = self.running_mean, self.running_var
        return F.batch_norm(input, mean, variance, self.weight, self.bias, eps=self.eps)


@contextmanager
def unrecorded_statistics(model: nn.Module) -> Iterator[None]:
    """Batches are still normalised by their own statistics, but the running ones stay put."""
    norms = [module for module in model.modules() if isinstance(module, FrameBatchNorm)]
    for norm in norms:
        norm.track_running_stats = False
    try:
        yield
    finally:
        for norm in norms:
            norm.track_running_stats = True


class ConvolutionModule(nn.Module):
    def __init__(self, width: int, kernel: int, norm: str, activation: str) -> None:
        super().__init__()
        self.pointwise_conv1 = nn.Conv1d(width, 2 * width, 1)
        self.depthwise_conv = nn.Conv1d(width, width, kernel, groups=width)
        self.norm = FrameBatchNorm(width) if norm == "batch" else nn.LayerNorm(width)
        self.pointwise_conv2 = nn.Conv1d(width, width, 1)
        self.activation = ACTIVATIONS[activation]()

    def forward(self, x: Tensor, padding: Padding) -> Tensor:
        gated = F.glu(_pointwise(self.pointwise_conv1, x)) * padding.valid[..., None]
        mixed = self._normalise(_along_time(self.depthwise_conv, gated), padding)
        return _pointwise(self.pointwise_conv2, self.activation(mixed))

    def _normalise(self, x: Tensor, padding: Padding) -> Tensor:
        frames = x.flatten(0, 1)
        if not (self.training and isinstance(self.norm, FrameBatchNorm)):
            return self.norm(frames).view_as(x)
        real = self.norm(frames.index_select(0, padding.indices))
        return real.new_zeros(frames.shape).index_copy(0, padding.indices, real).view_as(x)


# The weights have the shapes of ESPnet1's convolutions, but the data stays (rows, time, width).


def _pointwise(conv: nn.Conv1d, x: Tensor) -> Tensor:
    return F.linear(x, conv.weight.squeeze(2), conv.bias)


def _along_time(conv: nn.Conv1d, x: Tensor) -> Tensor:
    image, kernel = torch.permute(x[:, :, None], (0, 3, 1, 2)), conv.weight[..., None]
    mixed = F.conv2d(image, kernel, conv.bias, padding=(kernel.size(2) // 2, 0), groups=conv.groups)
    return mixed.squeeze(3).transpose(1, 2)


class ConformerLayer(nn.Module):
    def __init__(
        self,
        shape: LayerShape,
        attention: type[Attention] | None,
        activation: str,
        macaron: bool,
        convolution: ConvolutionModule | None,
    ) -> None:
        super().__init__()
        self.feed_forward_macaron = FeedForward(shape, activation) if macaron else None
        if macaron:
            self.norm_ff_macaron = layer_norm(shape.width)
            self.residual_macaron = Residual(shape, scale=0.5)
        self.self_attn = attention(shape) if attention else None
        if attention:
            self.norm_mha, self.residual_mha = layer_norm(shape.width), Residual(shape)
        self.conv_module = convolution
        if convolution:
            self.norm_conv, self.residual_conv = layer_norm(shape.width), Residual(shape)
        self.feed_forward = FeedForward(shape, activation)
        self.norm_ff = layer_norm(shape.width)
        self.residual_ff = Residual(shape, scale=0.5 if macaron else 1.0)
        self.norm_final = layer_norm(shape.width) if convolution else nn.Identity()

    def forward(self, x: Tensor, padding: Padding) -> Tensor:
        if self.feed_forward_macaron:
            residual, norm = self.residual_macaron, self.norm_ff_macaron
            x = residual(x, self.feed_forward_macaron(residual.enter(x, norm)), norm)
        if self.self_attn:
            residual, norm = self.residual_mha, self.norm_mha
            x = residual(x, self.self_attn.within(residual.enter(x, norm), padding), norm)
        if self.conv_module:
            residual, norm = self.residual_conv, self.norm_conv
            x = residual(x, self.conv_module(residual.enter(x, norm), padding), norm)
        residual, norm = self.residual_ff, self.norm_ff
        return self.norm_final(residual(x, self.feed_forward(residual.enter(x, norm)), norm))
