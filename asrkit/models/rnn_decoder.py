"""ESPnet1's recurrent decoder and its attentions (Bahdanau et al. 2015; Chorowski et al. 2015)."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from asrkit.config import option
from asrkit.config.limits import MAX_WIDTH
from asrkit.errors import UserError
from asrkit.models.layers import Cache, Dropout
from asrkit.models.options import dropout_option, kernel_option, layers_option, width_option
from asrkit.models.padding import Encoded

_SHARPENING = 2.0  # ESPnet1 multiplies every attention's energies by this


@dataclass(frozen=True)
class RnnDecoderOptions:
    """The RNN decoder"""

    dtype: Literal["lstm", "gru"] = option("lstm", "The RNN decoder's cell.")
    dlayers: int = layers_option(1, "Layers in the RNN decoder.")
    dunits: int = width_option(320, "Cells in each layer of the RNN decoder.")
    atype: Literal["dot", "add", "location"] = option("dot", "The RNN decoder's attention.")
    adim: int = width_option(320, "Width of the RNN decoder's attention.", at_least=2)
    aconv_chans: int = option(
        10, "Convolution filters of location-aware attention.", at_most=MAX_WIDTH
    )
    aconv_filts: int = kernel_option(
        100, "Frames that location-aware attention's filters reach to either side.", at_least=0
    )
    context_residual: bool = option(
        False, "Also feed the attention's context vector to the decoder's output layer."
    )
    dropout_rate_decoder: float = dropout_option(0.0, "Dropout rate in the RNN decoder.")
    sampling_probability: float = option(
        0.0,
        "Scheduled sampling: the probability that the decoder is fed its own last prediction.",
        at_least=0,
        at_most=1,
    )

    def __post_init__(self) -> None:
        if self.atype == "location" and self.aconv_chans < 1:
            raise UserError("location attention needs aconv-chans of at least 1")


class DotAttention(nn.Module):
    """An attention gives (utterances, hypotheses, frames) energies. The keys are made once."""

    def __init__(self, width: int, options: RnnDecoderOptions) -> None:
        super().__init__()
        self.mlp_enc = nn.Linear(width, options.adim)
        self.mlp_dec = nn.Linear(options.dunits, options.adim)

    def keys(self, frames: Tensor) -> Tensor:
        return self.mlp_enc(frames).tanh()

    def forward(self, keys: Tensor, query: Tensor, previous: Tensor) -> Tensor:
        return self.mlp_dec(query).tanh() @ keys.mT


class AdditiveAttention(nn.Module):
    def __init__(self, width: int, options: RnnDecoderOptions) -> None:
        super().__init__()
        self.mlp_enc = nn.Linear(width, options.adim)
        self.mlp_dec = nn.Linear(options.dunits, options.adim, bias=False)
        self.gvec = nn.Linear(options.adim, 1)

    def keys(self, frames: Tensor) -> Tensor:
        return self.mlp_enc(frames)

    def forward(self, keys: Tensor, query: Tensor, previous: Tensor) -> Tensor:
        return self.gvec(self._mix(keys, query, previous).tanh_())[..., 0]

    def _mix(self, keys: Tensor, query: Tensor, previous: Tensor) -> Tensor:
        return keys[:, None] + self.mlp_dec(query)[:, :, None]


class LocationAttention(AdditiveAttention):
    """Additive attention that also convolves its weights of the step before."""

    def __init__(self, width: int, options: RnnDecoderOptions) -> None:
        super().__init__(width, options)
        self.reach, channels = options.aconv_filts, options.aconv_chans
        self.loc_conv = nn.Conv2d(1, channels, (1, 2 * self.reach + 1), bias=False)
        self.mlp_att = nn.Linear(channels, options.adim, bias=False)

    def _mix(self, keys: Tensor, query: Tensor, previous: Tensor) -> Tensor:
        # So wide a kernel on one channel is faster as a matrix product than as a convolution.
        reach = min(self.reach, previous.size(2) - 1)  # the taps beyond would meet only zeros
        kernel = self.loc_conv.weight[:, 0, 0, self.reach - reach : self.reach + reach + 1]
        windows = F.pad(previous, (reach, reach)).unfold(2, 2 * reach + 1, 1)
        location = self.mlp_att(F.linear(windows, kernel))
        return super()._mix(keys, query, previous).add_(location)


_ATTENTIONS: dict[str, type[DotAttention | AdditiveAttention]] = {
    "dot": DotAttention,
    "add": AdditiveAttention,
    "location": LocationAttention,
}


class RnnDecoder(nn.Module):
    """An LSTM or GRU decoder with attention, with the methods of `TransformerDecoder`.

    Its cache holds each layer's hidden state and cell, and last the attention and its context.
    """

    def __init__(self, vocabulary_size: int, width: int, options: RnnDecoderOptions) -> None:
        super().__init__()
        self.options = options
        units, cell = options.dunits, nn.LSTMCell if options.dtype == "lstm" else nn.GRUCell
        self.embed = nn.Embedding(vocabulary_size, units)
        self.attention = _ATTENTIONS[options.atype](width, options)
        inputs = [units + width] + [units] * (options.dlayers - 1)
        self.cells = nn.ModuleList(cell(size, units) for size in inputs)
        self.output = nn.Linear(units + width * options.context_residual, vocabulary_size)
        self.dropout = Dropout(options.dropout_rate_decoder)

    def project(self, encoded: Tensor) -> Cache:
        return [(self.attention.keys(encoded), encoded)]

    def forward(
        self, tokens: Tensor, sources: Cache, source_mask: Tensor, past: Cache | None = None
    ) -> tuple[Tensor, Cache]:
        """Return logits for what follows each token, and the cache to continue from."""
        valid = source_mask[:, 0]
        past = past or self._start(len(tokens), sources[0][1], valid)
        outputs: list[Tensor] = []
        for embedded in self.dropout(self.embed(tokens)).unbind(1):
            output, past = self._step(self._fed(embedded, outputs), *sources[0], valid, past)
            outputs.append(output)
        return self.output(torch.stack(outputs, dim=1)), past

    def teacher_forced(self, tokens: Tensor, lengths: Tensor, encoded: Encoded) -> Tensor:
        """Return (batch, tokens, vocabulary) logits. A transcript costs nothing once it ends."""
        order = lengths.argsort(descending=True, stable=True).to(tokens.device)
        values, valid = encoded.frames[order], encoded.padding.valid[order, None]
        keys, past = self.attention.keys(values), self._start(len(tokens), values, valid)
        outputs: list[Tensor] = []
        for step, embedded in enumerate(self.dropout(self.embed(tokens[order])).unbind(1)):
            if 0 < (rows := int((lengths > step).sum())) < len(keys):
                keys, values, valid = keys[:rows], values[:rows], valid[:rows]
                past = [(first[:rows], second[:rows]) for first, second in past]
            fed = self._fed(embedded, outputs)[: len(keys)]
            output, past = self._step(fed, keys, values, valid, past)
            outputs.append(output)
        return self.output(pad_sequence(outputs)[order.argsort()])

    def source_attention(self, tokens: Tensor, encoded: Encoded) -> Tensor:
        """Return (1, batch, 1, tokens, frames): one layer of one head, for plots."""
        sources, past, weights = self.project(encoded.frames), None, []
        for column in tokens.split(1, dim=1):
            _, past = self(column, sources, encoded.padding.keys, past)
            weights.append(past[-1][0])
        return torch.stack(weights, dim=1)[None, :, None]

    def _fed(self, given: Tensor, outputs: list[Tensor]) -> Tensor:
        """Scheduled sampling (Bengio et al. 2015), with one draw for the whole batch."""
        chance = self.options.sampling_probability
        if outputs and self.training and chance > 0 and float(torch.rand(())) < chance:
            return self.dropout(self.embed(self.output(outputs[-1]).argmax(dim=1)))
        return given

    def _start(self, rows: int, values: Tensor, valid: Tensor) -> Cache:
        zeros, even = values.new_zeros(rows, self.options.dunits), valid[:, 0].to(values.dtype)
        even = (even / even.sum(dim=1, keepdim=True)).repeat_interleave(rows // len(even), dim=0)
        no_context = values.new_zeros(rows, values.size(2))
        return [(zeros, zeros)] * len(self.cells) + [(even, no_context)]

    def _step(
        self, embedded: Tensor, keys: Tensor, values: Tensor, valid: Tensor, past: Cache
    ) -> tuple[Tensor, Cache]:
        # An utterance's hypotheses query it together, so its keys are never copied.
        query, previous = (
            x.unflatten(0, (len(keys), -1)) for x in (self.dropout(past[0][0]), past[-1][0])
        )
        energies = self.attention(keys, query, previous).masked_fill(~valid, -math.inf)
        weights = (_SHARPENING * energies).softmax(dim=2)
        context = (weights @ values).flatten(0, 1)
        x, cache = torch.cat([embedded, context], dim=1), []
        for cell, (hidden, memory) in zip(self.cells, past, strict=False):
            is_lstm = isinstance(cell, nn.LSTMCell)
            hidden, memory = cell(x, (hidden, memory)) if is_lstm else (cell(x, hidden), memory)
            cache.append((hidden, memory))
            x = self.dropout(hidden)
        output = torch.cat([x, context], dim=1) if self.options.context_residual else x
        return output, [*cache, (weights.flatten(0, 1), context)]
