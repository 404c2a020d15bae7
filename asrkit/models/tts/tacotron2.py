"""Tacotron 2 (Shen et al. 2018), with guided attention (Tachibana et al. 2018).

Layer normalisation stands where the paper has batch normalisation, so that an utterance's cost
does not depend on its batch.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from asrkit.config import option
from asrkit.errors import UserError
from asrkit.models.layers import Dropout, at_least_float32, recurrent_precision
from asrkit.models.options import dropout_option, kernel_option, layers_option, width_option
from asrkit.models.padding import Padding
from asrkit.models.tts.interface import Synthesis, SynthesisOptions, Tts, TtsInput


@dataclass(frozen=True)
class Tacotron2Options:
    """Tacotron 2"""

    embed_dim: int = width_option(512, "Width of the tokens' embedding.")
    econv_layers: int = layers_option(3, "Convolutional layers in the text encoder.", at_least=0)
    econv_chans: int = width_option(512, "Channels of the text encoder's convolutions.")
    econv_filts: int = kernel_option(5, "Kernel size of the text encoder's convolutions.")
    eunits: int = width_option(
        512, "Width of the text encoder's BLSTM, both directions together.", at_least=2
    )
    dlayers: int = layers_option(2, "LSTM layers in the decoder.")
    dunits: int = width_option(1024, "Width of the decoder's LSTM layers.")
    prenet_layers: int = layers_option(2, "Layers in the pre-net.")
    prenet_units: int = width_option(256, "Width of the pre-net's layers.")
    prenet_dropout_rate: float = dropout_option(
        0.5, "Dropout rate in the pre-net, which stays on in synthesis."
    )
    postnet_layers: int = layers_option(5, "Convolutional layers in the post-net.")
    postnet_chans: int = width_option(512, "Channels of the post-net's convolutions.")
    postnet_filts: int = kernel_option(5, "Kernel size of the post-net's convolutions.")
    adim: int = width_option(128, "Width of the location-sensitive attention.")
    aconv_chans: int = width_option(32, "Convolution filters of the location-sensitive attention.")
    aconv_filts: int = kernel_option(
        15, "Tokens that the attention's filters reach to either side.", at_least=0
    )
    reduction_factor: int = option(
        1, "Frames that each decoder step predicts.", at_least=1, at_most=100
    )
    dropout_rate: float = dropout_option(0.5, "Dropout rate in the convolutional layers.")
    bce_pos_weight: float = option(
        20.0, "Weight of the last step in the stop token's loss.", at_least=0
    )
    guided_attn_loss_lambda: float = option(
        1.0, "Weight of the guided attention loss; 0 is off.", at_least=0
    )
    guided_attn_loss_sigma: float = option(
        0.4, "Width of the diagonal that the guided attention loss allows.", at_least=0.01
    )

    def __post_init__(self) -> None:
        if self.eunits % 2 or not (self.econv_filts % 2 and self.postnet_filts % 2):
            raise UserError("eunits must be even, and econv-filts and postnet-filts odd")


class _Convolutions(nn.Module):
    """Convolutions along (batch, time, width) that do not see the padding."""

    def __init__(self, widths: list[int], kernel: int, activation: nn.Module, dropout: float):
        super().__init__()
        self.convolutions = nn.ModuleList(
            nn.Conv1d(before, after, kernel, padding="same") for before, after in pairwise(widths)
        )
        self.norms = nn.ModuleList(nn.LayerNorm(width) for width in widths[1:])
        self.activation = activation
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        valid = Padding(lengths, x).valid[..., None]
        for convolution, norm in zip(self.convolutions, self.norms, strict=True):
            x = self.dropout(self.activation(norm(convolution((x * valid).mT).mT)))
        return x * valid


class _Memory(NamedTuple):
    values: Tensor  # (batch, tokens, width)
    keys: Tensor
    padding: Padding


class _State(NamedTuple):
    layers: list[tuple[Tensor, Tensor] | None]
    query: Tensor
    visited: Tensor  # (batch, tokens): the sum of the attention so far


class _Decoder(nn.Module):
    """One step: location-sensitive attention, then the LSTMs."""

    def __init__(self, options: Tacotron2Options) -> None:
        super().__init__()
        reach, units = options.aconv_filts, options.dunits
        self.query = nn.Linear(units, options.adim, bias=False)
        self.location = nn.Sequential(
            nn.Linear(2 * reach + 1, options.aconv_chans, bias=False),
            nn.Linear(options.aconv_chans, options.adim, bias=False),
        )
        self.energy = nn.Linear(options.adim, 1, bias=False)
        inputs = [options.eunits + options.prenet_units] + [units] * (options.dlayers - 1)
        self.cells = nn.ModuleList(nn.LSTMCell(size, units) for size in inputs)
        self.reach = reach

    def start(self, memory: _Memory) -> _State:
        query = memory.values.new_zeros(len(memory.values), self.query.in_features)
        visited = memory.values.new_zeros(memory.values.shape[:2])
        return _State([None] * len(self.cells), query, visited)

    def forward(self, x: Tensor, memory: _Memory, state: _State) -> tuple[Tensor, Tensor, _State]:
        """Return the step's output and attention, and the next state."""
        around = F.pad(state.visited, (self.reach,) * 2).unfold(1, 2 * self.reach + 1, 1)
        mixed = memory.keys + self.query(state.query)[:, None] + self.location(around)
        energies = self.energy(mixed.tanh())[..., 0].masked_fill(~memory.padding.valid, -torch.inf)
        attention = energies.softmax(dim=1).to(memory.values.dtype)
        context = (attention[:, None] @ memory.values)[:, 0]
        x, layers = torch.cat([context, x], dim=1), []
        for cell, earlier in zip(self.cells, state.layers, strict=True):
            layers.append(cell(x, earlier))
            x = layers[-1][0]
        state = _State(layers, layers[0][0], state.visited + attention)
        return torch.cat([x, context], dim=1), attention, state


class Tacotron2(Tts):
    loss_names = ("loss_frames", "loss_postnet", "loss_stop", "loss_guide")

    def __init__(
        self, feature_size: int, vocabulary_size: int, voice_size: int, options: Tacotron2Options
    ) -> None:
        super().__init__(feature_size, vocabulary_size, voice_size)
        self.options = options
        self.width = options.dunits
        self.embed = nn.Embedding(vocabulary_size, options.embed_dim)
        widths = [options.embed_dim] + [options.econv_chans] * options.econv_layers
        self.econv = _Convolutions(widths, options.econv_filts, nn.ReLU(), options.dropout_rate)
        self.blstm = nn.LSTM(widths[-1], options.eunits // 2, batch_first=True, bidirectional=True)
        self.voice = nn.Linear(voice_size, options.eunits)
        self.keys = nn.Linear(options.eunits, options.adim)
        widths = [feature_size] + [options.prenet_units] * options.prenet_layers
        self.prenet = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(widths))
        self.decoder = _Decoder(options)
        output = options.dunits + options.eunits
        self.frames = nn.Linear(output, options.reduction_factor * feature_size)
        self.stop = nn.Linear(output, 1)
        widths = [feature_size] + [options.postnet_chans] * (options.postnet_layers - 1)
        self.postnet = _Convolutions(widths, options.postnet_filts, nn.Tanh(), options.dropout_rate)
        self.refine = nn.Conv1d(widths[-1], feature_size, options.postnet_filts, padding="same")

    def losses(self, text: TtsInput, features: Tensor, lengths: Tensor) -> dict[str, Tensor]:
        size, memory = self.options.reduction_factor, self._encode(text)
        previous = F.pad(features, (0, 0, 1, 0))[:, : features.size(1) : size]
        state, outputs, attentions = self.decoder.start(memory), [], []
        for x in self._prenet(previous, self.training).unbind(dim=1):
            output, attention, state = self.decoder(x, memory, state)
            outputs.append(output)
            attentions.append(attention)
        output, steps = torch.stack(outputs, dim=1), (lengths + size - 1) // size
        rough = self._unfold(output)[:, : features.size(1)]
        per_step = {
            "loss_stop": self._stop_loss(output, steps),
            "loss_guide": self._guide_loss(torch.stack(attentions, dim=1), steps, memory),
        }
        return {
            "loss_frames": _sum_valid(_distance(rough, features), lengths),
            "loss_postnet": _sum_valid(_distance(self._refine(rough, lengths), features), lengths),
        } | {name: size * _sum_valid(loss, steps) for name, loss in per_step.items()}

    def synthesize(self, text: TtsInput, options: SynthesisOptions) -> list[Synthesis]:
        size, memory = self.options.reduction_factor, self._encode(text)
        limits = (memory.padding.lengths * options.maxlenratio / size).ceil().long()
        steps, stopped = torch.zeros_like(limits), torch.zeros_like(limits, dtype=torch.bool)
        state, frames, attentions = self.decoder.start(memory), [], []
        previous = memory.values.new_zeros(len(steps), self.feature_size)
        while (running := ~stopped & (steps < limits)).any():
            output, attention, state = self.decoder(self._prenet(previous, True), memory, state)
            frames.append(self._unfold(output[:, None]))
            attentions.append(attention)
            previous = frames[-1][:, -1]
            steps += running
            stopped |= running & (self.stop(output)[:, 0].sigmoid().cpu() >= options.threshold)
        features = self._refine(torch.cat(frames, dim=1), steps * size)
        alignments = torch.stack(attentions, dim=2)
        return [
            Synthesis(features[row, : count * size], alignments[row, :tokens, :count], stop)
            for row, (count, tokens, stop) in enumerate(
                zip(steps.tolist(), memory.padding.lengths.tolist(), stopped.tolist(), strict=True)
            )
        ]

    def _encode(self, text: TtsInput) -> _Memory:
        tokens, lengths = self.bracketed(text)
        x = self.econv(self.embed(tokens), lengths).to(self.embed.weight.dtype)
        with recurrent_precision(x):
            packed, _ = self.blstm(pack_padded_sequence(x, lengths, True, enforce_sorted=False))
        values, _ = pad_packed_sequence(packed, batch_first=True)
        values = values + self.voice(self.standardized(text.voices))[:, None]
        return _Memory(values, self.keys(values), Padding(lengths, values))

    def _prenet(self, x: Tensor, with_dropout: bool) -> Tensor:
        for layer in self.prenet:
            x = F.dropout(layer(x).relu(), self.options.prenet_dropout_rate, with_dropout)
        return x

    def _unfold(self, outputs: Tensor) -> Tensor:
        return self.frames(outputs).view(len(outputs), -1, self.feature_size)

    def _refine(self, frames: Tensor, lengths: Tensor) -> Tensor:
        return frames + self.refine(self.postnet(frames, lengths).mT).mT

    def _stop_loss(self, outputs: Tensor, steps: Tensor) -> Tensor:
        logits = at_least_float32(self.stop(outputs))[..., 0]
        is_last = (torch.arange(logits.size(1)) == steps[:, None] - 1).to(logits)
        weight = logits.new_tensor(self.options.bce_pos_weight)
        return F.binary_cross_entropy_with_logits(
            logits, is_last, pos_weight=weight, reduction="none"
        )

    def _guide_loss(self, attention: Tensor, steps: Tensor, memory: _Memory) -> Tensor:
        time = torch.arange(attention.size(1)) / steps[:, None]
        place = torch.arange(attention.size(2)) / memory.padding.lengths[:, None]
        apart = (time[:, :, None] - place[:, None]).to(attention.device)
        penalty = 1 - torch.exp(-0.5 * (apart / self.options.guided_attn_loss_sigma) ** 2)
        return self.options.guided_attn_loss_lambda * (attention * penalty).sum(dim=2)


def _distance(predicted: Tensor, features: Tensor) -> Tensor:
    difference = at_least_float32(predicted) - features
    return (difference.abs() + difference.square()).mean(dim=2)


def _sum_valid(losses: Tensor, lengths: Tensor) -> Tensor:
    return losses.masked_fill(~Padding(lengths, losses).valid, 0).sum(dim=1)
