"""A transducer's predictors and its joint network (Graves 2012)."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from asrkit.config import option
from asrkit.formats.vocabulary import Vocabulary
from asrkit.models.layers import ACTIVATIONS, Dropout, at_least_float32, recurrent_precision
from asrkit.models.options import dropout_option, layers_option, width_option

PredictorState = list[Tensor]  # each with its rows first
_BLANKS_FOR_A_TOKEN = 8


@dataclass(frozen=True)
class PredictorOptions:
    """The transducer's predictor and joint network"""

    dtype: Literal["lstm", "gru", "stateless"] = option(
        "lstm", "The predictor: recurrent, or stateless, which sees only the last few tokens."
    )
    context_size: int = option(
        2, "Tokens that the stateless predictor sees.", at_least=1, at_most=100
    )
    dlayers: int = layers_option(1, "Layers of a recurrent predictor.")
    dunits: int = width_option(320, "Width of the predictor.")
    dec_embed_dim: int = width_option(320, "Width of the predictor's token embeddings.")
    dropout_rate_decoder: float = dropout_option(0.0, "Dropout rate after the predictor's layers.")
    dropout_rate_embed_decoder: float = dropout_option(
        0.0, "Dropout rate of the predictor's embeddings."
    )
    joint_dim: int = width_option(320, "Width of the joint network.")
    joint_activation_type: Literal["tanh", "relu", "swish"] = option(
        "tanh", "The joint network's activation function."
    )


class _Predictor(nn.Module):
    """Maps (batch, tokens) and the state before them to (batch, tokens, width) and the state after.

    A transcript starts with the blank, and with no state.
    """

    def __init__(self, vocabulary: Vocabulary, options: PredictorOptions) -> None:
        super().__init__()
        self.embed = nn.Embedding(len(vocabulary), options.dec_embed_dim, vocabulary.blank)
        self.embedding_dropout = Dropout(options.dropout_rate_embed_decoder)
        self.dropout = Dropout(options.dropout_rate_decoder)


class RecurrentPredictor(_Predictor):
    def __init__(self, vocabulary: Vocabulary, options: PredictorOptions) -> None:
        super().__init__(vocabulary, options)
        self._is_lstm = options.dtype == "lstm"
        sizes = [options.dec_embed_dim] + [options.dunits] * (options.dlayers - 1)
        kind = nn.LSTM if self._is_lstm else nn.GRU
        self.layers = nn.ModuleList(kind(size, options.dunits, batch_first=True) for size in sizes)

    def forward(self, tokens: Tensor, state: PredictorState) -> tuple[Tensor, PredictorState]:
        x, after = self.embedding_dropout(self.embed(tokens)), []
        for index, layer in enumerate(self.layers):
            own = (
                [part.contiguous() for part in state[index].transpose(0, 1).split(1)]
                if state
                else None
            )
            with recurrent_precision(x):
                x, hidden = layer(x, own and (tuple(own) if self._is_lstm else own[0]))
            after.append((torch.cat(hidden) if self._is_lstm else hidden).transpose(0, 1))
            x = self.dropout(x)
        return x, after


class StatelessPredictor(_Predictor):
    """Ghodsi et al. 2020. It cannot learn a small corpus's sentences by heart."""

    def __init__(self, vocabulary: Vocabulary, options: PredictorOptions) -> None:
        super().__init__(vocabulary, options)
        self.context_size, self._blank = options.context_size, vocabulary.blank
        self.mix = nn.Linear(options.context_size * options.dec_embed_dim, options.dunits)

    def forward(self, tokens: Tensor, state: PredictorState) -> tuple[Tensor, PredictorState]:
        size = self.context_size
        before = state or [tokens.new_full((len(tokens), size - 1), self._blank)]
        seen = torch.cat([*before, tokens], dim=1)
        return self.of_contexts(seen.unfold(1, size, 1)), [seen[:, tokens.size(1) :]]

    def of_contexts(self, contexts: Tensor) -> Tensor:
        embedded = self.embedding_dropout(self.embed(contexts)).flatten(-2)
        return self.dropout(self.mix(embedded).relu())


class JointNetwork(nn.Module):
    def __init__(self, width: int, vocabulary: Vocabulary, options: PredictorOptions) -> None:
        super().__init__()
        self.lin_enc = nn.Linear(width, options.joint_dim)
        self.lin_dec = nn.Linear(options.dunits, options.joint_dim, bias=False)
        self.lin_out = nn.Linear(options.joint_dim, len(vocabulary))
        self.activation = ACTIVATIONS[options.joint_activation_type]()
        # Most steps are blanks. Without this bias, the hidden layer saturates to learn that.
        self.lin_out.bias.data[vocabulary.blank] = math.log(_BLANKS_FOR_A_TOKEN * len(vocabulary))

    def forward(self, encoded: Tensor, predicted: Tensor) -> Tensor:
        """Log-probabilities, from the outputs of `lin_enc` and `lin_dec`, which are broadcast."""
        return at_least_float32(self.lin_out(self.activation(encoded + predicted))).log_softmax(-1)
