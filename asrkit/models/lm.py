"""Language models. Both map tokens and a cache to the next tokens' logits and a new cache."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from asrkit.config import option
from asrkit.errors import UserError
from asrkit.models.encoders.input_layers import LinearInput
from asrkit.models.layers import (
    Cache,
    Dropout,
    LayerShape,
    Stack,
    layer_norm,
    recurrent_precision,
    with_positions,
)
from asrkit.models.options import dropout_option, heads_option, layers_option, width_option
from asrkit.models.transformer import TransformerLayer, cached_length

_FAMILIES = {
    "default": "default",
    "seq_rnn": "seq_rnn",
    "transformer": "transformer",
    "espnet.nets.pytorch_backend.lm.default:DefaultRNNLM": "default",
    "espnet.nets.pytorch_backend.lm.seq_rnn:SequentialRNNLM": "seq_rnn",
    "espnet.nets.pytorch_backend.lm.transformer:TransformerLM": "transformer",
}


@dataclass(frozen=True)
class LmOptions:
    """Model"""

    model_module: str = option(
        "default",
        "default, seq_rnn or transformer, or ESPnet1's path for one. The first two are the same "
        "RNN; default starts from smaller weights, and takes its loss for each sentence.",
    )
    type: Literal["lstm", "gru"] = option("lstm", "The RNN language model's cell.")
    layer: int | None = layers_option(
        None, "Layers in the language model: 2 if not given, or 4 for the Transformer."
    )
    unit: int | None = width_option(
        None, "The RNN's width (650), or the Transformer's feed-forward width (1024)."
    )
    embed_unit: int | None = width_option(
        None, "Width of the token embedding: unit if not given, or 128 for the Transformer."
    )
    dropout_rate: float = dropout_option(
        0.5, "Dropout rate in the language model.", aliases=("dropout",)
    )
    emb_dropout_rate: float = dropout_option(0.0, "A further dropout rate on the token embedding.")
    tie_weights: bool = option(False, "The output layer shares the embedding's weights.")
    att_dropout_rate: float = dropout_option(
        0.0, "Dropout rate of the Transformer's attention weights."
    )
    att_unit: int = width_option(256, "Width of the Transformer language model.", at_least=2)
    head: int = heads_option(2, "Attention heads in each of the Transformer's layers.")
    pos_enc: Literal["sinusoidal", "none"] = option(
        "sinusoidal", "The Transformer's positional encoding."
    )

    def __post_init__(self) -> None:
        if self.model_module not in _FAMILIES:
            cure = "Choose default, seq_rnn or transformer."
            raise UserError(f"model-module '{self.model_module}' is not supported", cure=cure)
        if self.att_unit % self.head or self.att_unit % 2:
            raise UserError("att-unit must be even and a multiple of head")

    @property
    def family(self) -> str:
        return _FAMILIES[self.model_module]

    @property
    def has_loss_per_sentence(self) -> bool:
        return self.family == "default"

    def build(self, vocabulary_size: int) -> "LanguageModel":
        return (TransformerLm if self.family == "transformer" else RnnLm)(vocabulary_size, self)


class RnnLm(nn.Module):
    def __init__(self, vocabulary_size: int, options: LmOptions) -> None:
        super().__init__()
        self.width, layers = options.unit or 650, options.layer or 2
        embedding = options.embed_unit or self.width
        between_layers = options.dropout_rate if layers > 1 else 0.0
        self.encoder = nn.Embedding(vocabulary_size, embedding)
        kind = nn.LSTM if options.type == "lstm" else nn.GRU
        self.rnn = kind(embedding, self.width, layers, batch_first=True, dropout=between_layers)
        self.decoder = nn.Linear(self.width, vocabulary_size)
        self.dropout = Dropout(options.dropout_rate)
        self.embedding_dropout = Dropout(options.emb_dropout_rate)
        if options.tie_weights:
            _tie(self.decoder, self.encoder, "unit")
        if options.family == "default":
            for parameter in self.parameters():
                nn.init.uniform_(parameter, -0.1, 0.1)

    def forward(self, tokens: Tensor, past: Cache | None = None) -> tuple[Tensor, Cache]:
        hidden, cell = map(torch.stack, zip(*past, strict=True)) if past else (None, None)
        x = self.dropout(self.embedding_dropout(self.encoder(tokens)))
        with recurrent_precision(x):
            if isinstance(self.rnn, nn.LSTM):
                x, (hidden, cell) = self.rnn(x, (hidden, cell) if past else None)
            else:
                x, hidden = self.rnn(x, hidden)
                cell = hidden  # a GRU has none, and a cache has two tensors for each layer
        return self.decoder(self.dropout(x)), list(zip(hidden, cell, strict=True))


class TransformerLm(nn.Module):
    def __init__(self, vocabulary_size: int, options: LmOptions) -> None:
        super().__init__()
        self.width, embedding = options.att_unit, options.embed_unit or 128
        dropouts = options.dropout_rate, options.att_dropout_rate
        shape = LayerShape(self.width, options.head, options.unit or 1024, *dropouts)
        self.has_positions = options.pos_enc == "sinusoidal"
        self.embed = nn.Embedding(vocabulary_size, embedding)
        self.embedding_dropout = Dropout(options.emb_dropout_rate)
        self.input_layer = LinearInput(embedding, self.width, options.dropout_rate)
        self.layers = Stack[TransformerLayer](
            TransformerLayer(shape) for _ in range(options.layer or 4)
        )
        self.after_norm = layer_norm(self.width)
        self.decoder = nn.Linear(self.width, vocabulary_size)
        if options.tie_weights:
            _tie(self.decoder, self.embed, "att-unit")

    def forward(self, tokens: Tensor, past: Cache | None = None) -> tuple[Tensor, Cache]:
        x = self.input_layer(self.embedding_dropout(self.embed(tokens)))
        if self.has_positions:
            x = with_positions(x, first=cached_length(past))
        cache = []
        for index, layer in enumerate(self.layers):
            x, seen = layer.extend(x, past[index] if past else None)
            cache.append(seen)
        return self.decoder(self.after_norm(x)), cache


def _tie(output: nn.Linear, embedding: nn.Embedding, width_key: str) -> None:
    if output.weight.shape != embedding.weight.shape:
        raise UserError(f"tie-weights needs embed-unit to equal {width_key}")
    output.weight = embedding.weight


LanguageModel = RnnLm | TransformerLm
