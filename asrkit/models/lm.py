"""Language models. Both map tokens and a cache to the next tokens' logits and a new cache."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from asrkit.config import option
from asrkit.errors import UserError
from asrkit.models.frontend import LinearInput
from asrkit.models.layers import Cache, Dropout, LayerShape, Stack, layer_norm, with_positions
from asrkit.models.transformer import TransformerLayer, cached_length


@dataclass(frozen=True)
class LmOptions:
    """Model"""

    model_module: Literal["default", "seq_rnn", "transformer"] = option(
        "default", "default and seq_rnn are both the LSTM."
    )
    type: Literal["lstm"] = option("lstm", "The recurrent cell.")
    layer: int | None = option(None, "Layers: 2, or 4 for the Transformer.", at_least=1)
    unit: int | None = option(
        None, "LSTM width (650), or the Transformer's feed-forward width (1024).", at_least=1
    )
    embed_unit: int | None = option(
        None, "Embedding width: unit, or 128 for the Transformer.", at_least=1
    )
    dropout_rate: float = option(0.5, "Dropout.", at_least=0, at_most=0.99)
    att_unit: int = option(256, "Transformer: its width.", at_least=2)
    head: int = option(2, "Transformer: attention heads.", at_least=1)
    pos_enc: Literal["sinusoidal", "none"] = option("sinusoidal", "Transformer: positions.")

    def __post_init__(self) -> None:
        if self.att_unit % self.head or self.att_unit % 2:
            raise UserError("att-unit must be even and a multiple of head")

    def build(self, vocabulary_size: int) -> "LanguageModel":
        kind = TransformerLm if self.model_module == "transformer" else LstmLm
        return kind(vocabulary_size, self)


class LstmLm(nn.Module):
    def __init__(self, vocabulary_size: int, options: LmOptions) -> None:
        super().__init__()
        self.width, layers = options.unit or 650, options.layer or 2
        embedding = options.embed_unit or self.width
        between_layers = options.dropout_rate if layers > 1 else 0.0
        self.encoder = nn.Embedding(vocabulary_size, embedding)
        self.rnn = nn.LSTM(embedding, self.width, layers, batch_first=True, dropout=between_layers)
        self.decoder = nn.Linear(self.width, vocabulary_size)
        self.dropout = Dropout(options.dropout_rate)

    def forward(self, tokens: Tensor, past: Cache | None = None) -> tuple[Tensor, Cache]:
        state = tuple(torch.stack(part) for part in zip(*past, strict=True)) if past else None
        with torch.autocast("cpu", enabled=False):  # most CPUs have no 16-bit LSTM kernel
            x, (hidden, cell) = self.rnn(self.dropout(self.encoder(tokens)), state)
        return self.decoder(self.dropout(x)), list(zip(hidden, cell, strict=True))


class TransformerLm(nn.Module):
    def __init__(self, vocabulary_size: int, options: LmOptions) -> None:
        super().__init__()
        self.width, embedding = options.att_unit, options.embed_unit or 128
        shape = LayerShape(self.width, options.head, options.unit or 1024, options.dropout_rate)
        self.has_positions = options.pos_enc == "sinusoidal"
        self.embed = nn.Embedding(vocabulary_size, embedding)
        self.input_layer = LinearInput(embedding, self.width, options.dropout_rate)
        self.layers = Stack[TransformerLayer](
            TransformerLayer(shape) for _ in range(options.layer or 4)
        )
        self.after_norm = layer_norm(self.width)
        self.decoder = nn.Linear(self.width, vocabulary_size)

    def forward(self, tokens: Tensor, past: Cache | None = None) -> tuple[Tensor, Cache]:
        x = self.input_layer(self.embed(tokens))
        if self.has_positions:
            x = with_positions(x, first=cached_length(past))
        cache = []
        for index, layer in enumerate(self.layers):
            x, seen = layer.extend(x, past[index] if past else None)
            cache.append(seen)
        return self.decoder(self.after_norm(x)), cache


LanguageModel = LstmLm | TransformerLm
