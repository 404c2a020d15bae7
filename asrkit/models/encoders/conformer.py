"""The Conformer encoder (Gulati et al. 2020)."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from asrkit.config import option
from asrkit.config.limits import MOST_KERNEL
from asrkit.errors import UserError
from asrkit.models.attention import Attention
from asrkit.models.batch_norm import FrameBatchNorm
from asrkit.models.encoders.transformer import TransformerEncoder
from asrkit.models.layers import (
    ACTIVATIONS,
    Activation,
    FeedForward,
    LayerShape,
    Residual,
    along_time,
    layer_norm,
)
from asrkit.models.packing import Packing
from asrkit.models.padding import Encoded, Padding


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
        mixed = self._normalise(along_time(self.depthwise_conv, gated), padding)
        return _pointwise(self.pointwise_conv2, self.activation(mixed))

    def _normalise(self, x: Tensor, padding: Padding) -> Tensor:
        frames = x.flatten(0, 1)
        if not (self.training and isinstance(self.norm, FrameBatchNorm)):
            return self.norm(frames).view_as(x)
        real = self.norm(frames.index_select(0, padding.indices))
        return real.new_zeros(frames.shape).index_copy(0, padding.indices, real).view_as(x)


def _pointwise(conv: nn.Conv1d, x: Tensor) -> Tensor:
    """The weights have the shape of ESPnet1's, but the data stays (rows, time, width)."""
    return F.linear(x, conv.weight.squeeze(2), conv.bias)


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


class ConformerEncoder(TransformerEncoder):
    relu_after_linear_input = False

    @dataclass(frozen=True)
    class Options(TransformerEncoder.Options):
        """The Conformer encoder"""

        transformer_encoder_activation_type: Activation = option(
            "swish", "The activation function in the Conformer's layers."
        )
        macaron_style: bool = option(
            False, "Give each layer a half-step feed-forward block at either end."
        )
        use_cnn_module: bool = option(False, "Give each layer a convolution module.")
        cnn_module_kernel: int = option(
            31,
            "Kernel size of the convolution module, an odd number.",
            at_least=1,
            at_most=MOST_KERNEL,
        )
        cnn_module_norm: Literal["batch", "layer"] = option(
            "batch",
            "Normalisation in the convolution module. With layer, the utterances of a batch do "
            "not affect each other.",
        )
        pack_sequences: bool = option(
            False,
            "Sequence packing, for a Conformer without self-attention: training lays a batch's "
            "utterances end to end. The losses are the same, and no time goes into padding.",
        )

        def __post_init__(self) -> None:
            super().__post_init__()
            if self.cnn_module_kernel % 2 == 0:
                raise UserError("cnn-module-kernel must be odd")
            if self.pack_sequences and self.has_self_attention:
                raise UserError(
                    "pack-sequences needs transformer-encoder-selfattn-layer-type: none"
                )

        @property
        def needs_self_attention(self) -> bool:
            return not self.use_cnn_module

    options: Options

    def new_layer(self) -> nn.Module:
        options, convolution = self.options, None
        activation = options.transformer_encoder_activation_type
        if options.use_cnn_module:
            kernel, norm = options.cnn_module_kernel, options.cnn_module_norm
            convolution = ConvolutionModule(self.width, kernel, norm, activation)
        attention = options.attention if options.has_self_attention else None
        return ConformerLayer(self.shape, attention, activation, options.macaron_style, convolution)

    def forward(self, features: Tensor, lengths: Tensor) -> Encoded:
        if not (self.training and self.options.pack_sequences):
            return super().forward(features, lengths)
        # The input layer reaches less than one frame past an utterance's last.
        gap = max(1, self.options.cnn_module_kernel // 2)
        packing = Packing(self.output_lengths(lengths), gap)
        x = self.embed(packing.pack(features, self.embed.stride))
        time = int(self.output_lengths(torch.tensor(features.size(1))))
        return packing.unpack(self.after_input_layer(x, packing.padding(like=x)), max(time, 1))
