"""The Transformer encoder, and the frame of every stack of attention layers."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from asrkit.config import option
from asrkit.errors import UserError
from asrkit.models.attention import (
    Attention,
    LegacyRelativeAttention,
    RelativeAttention,
    RotaryAttention,
)
from asrkit.models.encoders.input_layers import ConvSubsampling, LinearInput
from asrkit.models.encoders.interface import Encoder, Posteriors
from asrkit.models.layers import Dropout, Residual, layer_norm, with_positions
from asrkit.models.options import layers_option, width_option
from asrkit.models.padding import Encoded, Padding
from asrkit.models.transformer import LayerOptions, TransformerLayer


class TransformerEncoder(Encoder):
    """An input layer, positions and a stack of layers. A subclass has its own `new_layer`."""

    relu_after_linear_input = True
    lowest_precision = "bfloat16"

    @dataclass(frozen=True)
    class Options(LayerOptions):
        """The Transformer encoder, and those built on it"""

        adim: int = width_option(320, "Width of the encoder and the decoder.", at_least=2)
        elayers: int = layers_option(4, "Layers in the encoder.")
        eunits: int = width_option(300, "Width of the encoder's feed-forward blocks.")
        transformer_input_layer: Literal["conv2d", "conv2d6", "conv2d8", "linear"] = option(
            "conv2d", "The encoder's input layer, which subsamples by 4, 6, 8 or not at all."
        )
        frontend_channels: int | None = width_option(
            None,
            "Channels of the convolutional input layer; adim if not given. Fewer are far cheaper.",
        )
        transformer_encoder_pos_enc_layer_type: Literal["abs_pos", "rel_pos", "rotary"] = option(
            "abs_pos",
            "The encoder's positional encoding. rotary is relative, and cheaper than rel_pos.",
        )
        transformer_encoder_selfattn_layer_type: Literal["selfattn", "rel_selfattn", "none"] = (
            option(
                "selfattn",
                "The encoder's self-attention. rel_selfattn goes with rel_pos. none leaves a "
                "Conformer its convolutions alone, which overfit less on minutes of speech.",
            )
        )
        rel_pos_type: Literal["legacy", "latest"] = option(
            "legacy", "Which of ESPnet's two versions of the rel_pos positional encoding."
        )
        stochastic_depth_rate: float = option(
            0.0,
            "Stochastic depth: the probability that training skips the last layer. Lower layers "
            "are skipped less often, in proportion.",
            at_least=0,
            at_most=0.99,
        )

        def __post_init__(self) -> None:
            super().__post_init__()
            positions = self.transformer_encoder_pos_enc_layer_type
            is_relative = self.transformer_encoder_selfattn_layer_type == "rel_selfattn"
            if self.adim % self.aheads or self.adim % 2:
                raise UserError("adim must be even and a multiple of aheads")
            if positions == "rotary" and self.adim // self.aheads % 2:
                raise UserError("rotary needs adim / aheads to be even")
            if is_relative != (positions == "rel_pos"):
                raise UserError("rel_pos and rel_selfattn go together")
            if self.needs_self_attention and not self.has_self_attention:
                raise UserError("an encoder without self-attention needs use-cnn-module")

        @property
        def needs_self_attention(self) -> bool:
            return True

        @property
        def has_self_attention(self) -> bool:
            return self.transformer_encoder_selfattn_layer_type != "none"

        @property
        def attention(self) -> type[Attention]:
            is_legacy = self.rel_pos_type == "legacy"
            return {
                "abs_pos": Attention,
                "rotary": RotaryAttention,
                "rel_pos": LegacyRelativeAttention if is_legacy else RelativeAttention,
            }[self.transformer_encoder_pos_enc_layer_type]

    def __init__(self, input_size: int, options: Options) -> None:
        super().__init__(input_size, options.adim)
        self.options = options
        self.shape = options.layer_shape(options.adim, options.eunits)
        self.absolute_positions = options.has_self_attention and options.attention is Attention
        self.embed = self._new_input_layer()
        self.dropout = Dropout(options.dropout_rate)
        self.encoders = nn.ModuleList(self.new_layer() for _ in range(options.elayers))
        self.after_norm = layer_norm(self.width) if self.shape.pre_norm else nn.Identity()
        self._skip_chances = [
            options.stochastic_depth_rate * number / options.elayers
            for number in range(1, options.elayers + 1)
        ]
        for layer, chance in zip(self.encoders, self._skip_chances, strict=True):
            for residual in (module for module in layer.modules() if isinstance(module, Residual)):
                residual.training_gain = 1 / (1 - chance)
        self._tapped: Collection[int] = ()
        self._posteriors: Posteriors | None = None

    def tap(self, layers: Collection[int], condition_on: Posteriors | None = None) -> None:
        if beyond := [number for number in layers if not 1 <= number <= len(self.encoders)]:
            raise UserError(f"the encoder has no layer {beyond[0]}, of {len(self.encoders)}")
        self._tapped, self._posteriors = layers, condition_on
        if condition_on:
            self.conditioning_layer = nn.Linear(condition_on.size, self.width)

    def new_layer(self) -> nn.Module:
        """A module that maps (batch, time, width) and its `Padding` to the same shape."""
        return TransformerLayer(self.shape, self.options.attention)

    def checkpointed_parts(self) -> list[nn.Module]:
        return [self.embed, *self.encoders]

    def output_lengths(self, lengths: Tensor) -> Tensor:
        return self.embed.output_lengths(lengths)

    def forward(self, features: Tensor, lengths: Tensor) -> Encoded:
        x = self.embed(features)
        return self.after_input_layer(x, Padding(self.output_lengths(lengths), like=x))

    def after_input_layer(self, x: Tensor, padding: Padding) -> Encoded:
        x = self.dropout(
            with_positions(x) if self.absolute_positions else x * math.sqrt(self.width)
        )
        inner = []
        for index, layer in enumerate(self.encoders):
            chance = self._skip_chances[index]
            if not (self.training and chance and float(torch.rand(())) < chance):
                x = layer(x, padding)
            if index + 1 in self._tapped:
                inner.append(self.after_norm(x))
                if self._posteriors:
                    x = x + self.conditioning_layer(self._posteriors.of(inner[-1]).to(x.dtype))
        encoded = Encoded(self.after_norm(x), padding)
        encoded.inner = inner
        return encoded

    def _new_input_layer(self) -> ConvSubsampling | LinearInput:
        options, width = self.options, self.width
        if (name := options.transformer_input_layer) == "linear":
            relu = self.relu_after_linear_input
            return LinearInput(self.input_size, width, options.dropout_rate, relu)
        return ConvSubsampling(name, self.input_size, options.frontend_channels or width, width)
