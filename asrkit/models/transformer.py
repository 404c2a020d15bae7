"""Transformer layers, and the decoder made of them."""

from contextlib import ExitStack
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from asrkit.config import option
from asrkit.errors import UserError
from asrkit.models.attention import Attention, KeysValues
from asrkit.models.layers import (
    Cache,
    Dropout,
    DropoutOptions,
    FeedForward,
    LayerShape,
    Residual,
    Stack,
    layer_norm,
    with_positions,
)
from asrkit.models.options import dropout_option, heads_option, layers_option, width_option
from asrkit.models.padding import Encoded, Padding


@dataclass(frozen=True)
class LayerOptions(DropoutOptions):
    """Attention layers, in the encoder and the decoder"""

    aheads: int = heads_option(4, "Attention heads in each layer.")
    transformer_attn_dropout_rate: float | None = dropout_option(
        None, "Dropout rate of the attention weights; dropout-rate if not given."
    )
    transformer_init: Literal[
        "pytorch",
        "xavier_uniform",
        "xavier_normal",
        "kaiming_uniform",
        "kaiming_normal",
        "adaptive-profiling",
    ] = option(
        "pytorch", "Weight initialisation. adaptive-profiling is Admin, for deep post-norm stacks."
    )
    transformer_normalize_before: bool = option(True, "Pre-norm layers; post-norm if false.")

    def __post_init__(self) -> None:
        if self.uses_admin and self.transformer_normalize_before:
            raise UserError("adaptive-profiling needs transformer-normalize-before: false")

    @property
    def uses_admin(self) -> bool:
        return self.transformer_init == "adaptive-profiling"

    def layer_shape(self, width: int, hidden: int) -> LayerShape:
        if width % self.aheads or width % 2:
            raise UserError(f"the encoder's width, {width}, must be even and a multiple of aheads")
        attention_dropout = self.transformer_attn_dropout_rate
        return LayerShape(
            width=width,
            heads=self.aheads,
            hidden=hidden,
            dropout=self.dropout_rate,
            attention_dropout=self.dropout_rate if attention_dropout is None else attention_dropout,
            pre_norm=self.transformer_normalize_before,
            admin=self.uses_admin,
        )


class TransformerLayer(nn.Module):
    """Self-attention and a feed-forward block: an encoder's layer, or a language model's."""

    def __init__(self, shape: LayerShape, attention: type[Attention] = Attention) -> None:
        super().__init__()
        self.self_attn = attention(shape)
        self.feed_forward = FeedForward(shape)
        self.norm1, self.norm2 = layer_norm(shape.width), layer_norm(shape.width)
        self.residual1, self.residual2 = Residual(shape), Residual(shape)

    def forward(self, x: Tensor, padding: Padding) -> Tensor:
        x = self.residual1.around(self.self_attn.within, self.norm1, x, padding)
        return self.residual2.around(self.feed_forward, self.norm2, x)

    def extend(self, x: Tensor, past: KeysValues | None) -> tuple[Tensor, KeysValues]:
        """Run on the next tokens, each seeing only those before it."""
        attended, past = self.self_attn.causal(self.residual1.enter(x, self.norm1), past)
        x = self.residual1(x, attended, self.norm1)
        return self.residual2.around(self.feed_forward, self.norm2, x), past


class DecoderLayer(nn.Module):
    def __init__(self, shape: LayerShape) -> None:
        super().__init__()
        self.self_attn, self.src_attn = Attention(shape), Attention(shape)
        self.feed_forward = FeedForward(shape)
        self.norm1, self.norm2, self.norm3 = (layer_norm(shape.width) for _ in range(3))
        self.residual1, self.residual2, self.residual3 = (Residual(shape) for _ in range(3))

    def forward(
        self, x: Tensor, source: KeysValues, source_mask: Tensor, past: KeysValues | None
    ) -> tuple[Tensor, KeysValues]:
        attended, past = self.self_attn.causal(self.residual1.enter(x, self.norm1), past)
        x = self.residual1(x, attended, self.norm1)
        # An utterance's hypotheses query it together, so its keys are never copied.
        queries = self.residual2.enter(x, self.norm2).reshape(len(source_mask), -1, x.size(2))
        x = self.residual2(x, self.src_attn(queries, source, source_mask).view_as(x), self.norm2)
        return self.residual3.around(self.feed_forward, self.norm3, x), past


class TransformerDecoder(nn.Module):
    @dataclass(frozen=True)
    class Options(LayerOptions):
        """The Transformer decoder"""

        dlayers: int = layers_option(
            1, "Layers in the decoder; 0 only with mtlalpha 1.", at_least=0
        )
        dunits: int = width_option(320, "Width of the decoder's feed-forward blocks.")

    def __init__(self, vocabulary_size: int, width: int, options: Options) -> None:
        super().__init__()
        if not options.dlayers:
            raise UserError("dlayers is 0, so there is no decoder", cure="Set mtlalpha to 1.")
        shape = options.layer_shape(width, options.dunits)
        self.embed = nn.Sequential(nn.Embedding(vocabulary_size, shape.width))
        self.dropout = Dropout(shape.dropout)
        self.decoders = Stack[DecoderLayer](DecoderLayer(shape) for _ in range(options.dlayers))
        self.after_norm = layer_norm(shape.width) if shape.pre_norm else nn.Identity()
        self.output_layer = nn.Linear(shape.width, vocabulary_size)

    def project(self, encoded: Tensor) -> Cache:
        """Each layer's keys and values for the encoder's output."""
        return [layer.src_attn.project(encoded) for layer in self.decoders]

    def forward(
        self, tokens: Tensor, sources: Cache, source_mask: Tensor, past: Cache | None = None
    ) -> tuple[Tensor, Cache]:
        """Return logits for what follows each token, and the cache to continue from.

        `tokens` holds the same number of rows for each utterance, those of one utterance together.
        """
        x = self.dropout(with_positions(self.embed(tokens), first=cached_length(past)))
        cache = []
        for index, layer in enumerate(self.decoders):
            x, seen = layer(x, sources[index], source_mask, past[index] if past else None)
            cache.append(seen)
        return self.output_layer(self.after_norm(x)), cache

    def teacher_forced(self, tokens: Tensor, lengths: Tensor, encoded: Encoded) -> Tensor:
        """Return (batch, tokens, vocabulary) logits for whole transcripts."""
        return self(tokens, self.project(encoded.frames), encoded.padding.keys)[0]

    def source_attention(self, tokens: Tensor, encoded: Encoded) -> Tensor:
        """Return (layers, batch, heads, tokens, frames), for plots."""
        weights = []

        def record(attention: Attention, inputs: tuple[Tensor, KeysValues, Tensor]) -> None:
            weights.append(attention.weights(*inputs))

        with ExitStack() as hooks:
            for layer in self.decoders:
                hooks.enter_context(layer.src_attn.register_forward_pre_hook(record))
            self(tokens, self.project(encoded.frames), encoded.padding.keys)
        return torch.stack(weights)


def cached_length(past: Cache | None) -> int:
    return past[0][0].size(2) if past else 0
