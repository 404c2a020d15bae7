"""The Transformer and Conformer encoder."""

import math

from torch import Tensor, nn

from asrkit.models import attention
from asrkit.models.conformer import ConformerLayer, ConvolutionModule
from asrkit.models.frontend import ConvSubsampling, LinearInput
from asrkit.models.layers import Dropout, layer_norm, with_positions
from asrkit.models.options import AsrModelOptions
from asrkit.models.padding import Encoded, Padding
from asrkit.models.transformer import TransformerLayer


class Encoder(nn.Module):
    """Takes `input_size` features a frame. Each row's output is what it would be alone."""

    sample_rate: int | None = None  # only an encoder that takes samples has one

    def __init__(self, input_size: int, options: AsrModelOptions) -> None:
        super().__init__()
        self.input_size = input_size
        self.width = options.adim
        positions = options.transformer_encoder_pos_enc_layer_type
        self.absolute_positions = options.has_self_attention and positions == "abs_pos"
        self.embed = _input_layer(input_size, options)
        self.shortest_input = self.embed.shortest_input
        self.dropout = Dropout(options.dropout_rate)
        self.encoders = nn.ModuleList(_layer(options) for _ in range(options.elayers))
        pre_norm = options.transformer_normalize_before
        self.after_norm = layer_norm(self.width) if pre_norm else nn.Identity()

    def output_lengths(self, lengths: Tensor) -> Tensor:
        return self.embed.output_lengths(lengths)

    def forward(self, features: Tensor, lengths: Tensor) -> Encoded:
        x = self.embed(features)
        x = self.dropout(
            with_positions(x) if self.absolute_positions else x * math.sqrt(self.width)
        )
        padding = Padding(self.output_lengths(lengths), like=x)
        for layer in self.encoders:
            x = layer(x, padding)
        return Encoded(self.after_norm(x), padding)


def _input_layer(input_size: int, options: AsrModelOptions) -> ConvSubsampling | LinearInput:
    name, width = options.transformer_input_layer, options.adim
    if name == "linear":
        return LinearInput(input_size, width, options.dropout_rate, relu=not options.is_conformer)
    return ConvSubsampling(name, input_size, options.frontend_channels or width, width)


def _layer(options: AsrModelOptions) -> nn.Module:
    legacy = options.rel_pos_type == "legacy"
    kind = {
        "abs_pos": attention.Attention,
        "rotary": attention.RotaryAttention,
        "rel_pos": attention.LegacyRelativeAttention if legacy else attention.RelativeAttention,
    }[options.transformer_encoder_pos_enc_layer_type]
    shape = options.layer_shape(options.eunits)
    if not options.is_conformer:
        return TransformerLayer(shape, kind)
    activation, convolution = options.transformer_encoder_activation_type, None
    if options.use_cnn_module:
        kernel, norm = options.cnn_module_kernel, options.cnn_module_norm
        convolution = ConvolutionModule(shape.width, kernel, norm, activation)
    self_attention = kind if options.has_self_attention else None
    return ConformerLayer(shape, self_attention, activation, options.macaron_style, convolution)
