"""The Conformer encoder (Gulati et al. 2020)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from asrkit.config import option
from asrkit.config.limits import MAX_KERNEL
from asrkit.errors import UserError
from asrkit.models.attention import Attention
from asrkit.models.batch_norm import FrameBatchNorm
from asrkit.models.chunks import InChunks, OneChunk
from asrkit.models.encoders.interface import Chunking, InputSpec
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
from asrkit.models.linear import linear
from asrkit.models.options import kernel_option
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
        convolve = partial(along_time, self.depthwise_conv)
        reach = self.depthwise_conv.kernel_size[0] // 2
        mixed = self._normalise(padding.convolved(convolve, gated, reach), padding)
        return _pointwise(self.pointwise_conv2, self.activation(mixed))

    def _normalise(self, x: Tensor, padding: Padding) -> Tensor:
        frames = x.flatten(0, 1)
        if not (self.training and isinstance(self.norm, FrameBatchNorm)):
            return self.norm(frames).view_as(x)
        real = self.norm(frames.index_select(0, padding.indices))
        return real.new_zeros(frames.shape).index_copy(0, padding.indices, real).view_as(x)


def _pointwise(conv: nn.Conv1d, x: Tensor) -> Tensor:
    """Apply a convolution of kernel 1 to (batch, time, width), without transposing it."""
    return linear(x, conv.weight.squeeze(2), conv.bias)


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
            x = self.residual_macaron.around(self.feed_forward_macaron, self.norm_ff_macaron, x)
        if self.self_attn:
            x = self.residual_mha.around(self.self_attn.within, self.norm_mha, x, padding)
        if self.conv_module:
            x = self.residual_conv.around(self.conv_module, self.norm_conv, x, padding)
        return self.norm_final(self.residual_ff.around(self.feed_forward, self.norm_ff, x))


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
        cnn_module_kernel: int = kernel_option(
            31, "Kernel size of the convolution module, an odd number."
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
        chunk_sizes: tuple[int, ...] = option(
            (),
            "Streaming: each batch is encoded in chunks of one of these numbers of output frames, "
            "as in 4,8,0. 0 is the whole utterance.",
            at_least=0,
            at_most=MAX_KERNEL,
        )
        left_context: int = kernel_option(
            64, "Output frames before its chunk that self-attention sees.", at_least=0
        )

        def __post_init__(self) -> None:
            super().__post_init__()
            is_rotary = self.transformer_encoder_pos_enc_layer_type == "rotary"
            if any(self.chunk_sizes) and self.has_self_attention and not is_rotary:
                raise UserError("chunk-sizes needs transformer-encoder-pos-enc-layer-type: rotary")
            if any(self.chunk_sizes) and self.pack_sequences:
                raise UserError("chunk-sizes and pack-sequences cannot be used together")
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

    def __init__(self, input_size: int, options: Options) -> None:
        super().__init__(input_size, options)
        self._can_stream = any(options.chunk_sizes)
        self._chunk_size = max(options.chunk_sizes, default=0) * all(options.chunk_sizes)

    @property
    def input_spec(self) -> InputSpec:
        return InputSpec(self.input_size, can_stream=self._can_stream)

    def new_layer(self) -> nn.Module:
        options, convolution = self.options, None
        activation = options.transformer_encoder_activation_type
        if options.use_cnn_module:
            kernel, norm = options.cnn_module_kernel, options.cnn_module_norm
            convolution = ConvolutionModule(self.width, kernel, norm, activation)
        attention = options.attention if options.has_self_attention else None
        return ConformerLayer(self.shape, attention, activation, options.macaron_style, convolution)

    def forward(self, features: Tensor, lengths: Tensor) -> Encoded:
        if size := self._drawn_chunk_size() if self.training else self._chunk_size:
            x = self.embed(features)
            chunks = InChunks(self.output_lengths(lengths), x, size, self.options.left_context)
            return self.after_input_layer(x, chunks)
        if not (self.training and self.options.pack_sequences):
            return super().forward(features, lengths)
        # The input layer reaches less than one frame past an utterance's last.
        gap = max(1, self.options.cnn_module_kernel // 2)
        packing = Packing(self.output_lengths(lengths), gap)
        x = self.embed(packing.pack(features, self.embed.stride))
        time = int(self.output_lengths(torch.tensor(features.size(1))))
        return packing.unpack(self.after_input_layer(x, packing.padding(like=x)), max(time, 1))

    # Streaming

    def use_chunks(self, size: int) -> None:
        super().use_chunks(size)
        self._chunk_size = size

    def chunking(self, size: int | None) -> Chunking:
        if not self._can_stream:
            return super().chunking(size)
        shift = (size or min(filter(None, self.options.chunk_sizes))) * self.frame_shift
        return Chunking(shift + self.shortest_input - self.frame_shift, shift)

    def initial_state(self) -> list[Tensor]:
        """Return a mask of past frames, then each layer's caches for attention and convolution."""
        options, like = self.options, next(self.parameters())
        pasts = [options.left_context] * options.has_self_attention
        pasts += [options.cnn_module_kernel // 2] * options.use_cnn_module
        own = (like.new_zeros(1, frames, self.width) for frames in pasts * options.elayers)
        return [like.new_zeros(1, options.left_context, 1), *own]

    def step(self, window: Tensor, state: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        x = self.embed(window)
        chunk = OneChunk(x, state)
        return self.after_input_layer(x, chunk).frames, chunk.state_after

    def _drawn_chunk_size(self) -> int:
        sizes = self.options.chunk_sizes
        return sizes[int(torch.randint(len(sizes), ()))] if self._can_stream else 0
