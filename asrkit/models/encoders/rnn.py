"""ESPnet1's recurrent encoder: LSTM or GRU layers, perhaps projected, perhaps after VGG blocks."""

import re
from dataclasses import dataclass
from functools import partial, reduce

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch.utils.checkpoint import checkpoint

from asrkit.config import option
from asrkit.errors import UserError
from asrkit.models.encoders.interface import Encoder
from asrkit.models.layers import Dropout, DropoutOptions, recurrent_precision
from asrkit.models.options import layers_option, width_option
from asrkit.models.padding import Encoded, Padding
from asrkit.models.recomputing import is_recomputed


@dataclass(frozen=True)
class RnnEncoderOptions(DropoutOptions):
    """The RNN encoder"""

    etype: str = option(
        "blstmp",
        "The RNN encoder's type: lstm or gru, with b before it for bidirectional, vgg before that "
        "for convolutions that subsample by 4, and p after it for a projection in each layer.",
    )
    elayers: int = layers_option(4, "Layers in the RNN encoder.")
    eunits: int = width_option(300, "Cells in each layer and direction of the RNN encoder.")
    eprojs: int = width_option(320, "Width of the RNN encoder's projections and output.")
    subsample: str = option(
        "1",
        "Subsampling factors at the RNN encoder's input and after each layer, as in 1_2_2_1_1. "
        "Only for an etype with p and without vgg.",
    )

    def __post_init__(self) -> None:
        if not re.fullmatch("(vgg)?b?(lstm|gru)p?", self.etype):
            known = "[vgg][b]lstm[p] or [vgg][b]gru[p]"
            raise UserError(f"etype '{self.etype}' is not supported; it is {known}")
        if not re.fullmatch("[1-9][0-9]?(_[1-9][0-9]?)*", self.subsample):
            rule = "subsample must be numbers from 1 to 99 with _ between"
            raise UserError(f"{rule}, not '{self.subsample}'")

    @property
    def can_subsample(self) -> bool:
        return self.etype.endswith("p") and not self.etype.startswith("vgg")

    @property
    def ignores_subsample(self) -> bool:
        return not self.can_subsample and bool(self.subsample.strip("1_"))

    @property
    def frame_steps(self) -> list[int]:
        """The subsampling at the input and after each layer."""
        steps = [int(step) for step in self.subsample.split("_")] if self.can_subsample else []
        return (steps + [1] * (self.elayers + 1))[: self.elayers + 1]


class RnnEncoder(Encoder):
    Options = RnnEncoderOptions
    sums_directions = False

    def __init__(self, input_size: int, options: RnnEncoderOptions) -> None:
        super().__init__(input_size, options.eprojs)
        self._input_step, *self._later_steps = options.frame_steps
        self._has_vgg = options.etype.startswith("vgg")
        self.enc = nn.ModuleList()
        if self._has_vgg:
            self.enc.append(Vgg())
            input_size, self._input_step = Vgg.output_size(input_size), Vgg.step
        unprojected = SummedLayers if self.sums_directions else PlainLayers
        layers = ProjectedLayers if options.etype.endswith("p") else unprojected
        self.enc.append(layers(input_size, options))

    def checkpointed_parts(self) -> list[nn.Module]:
        return [module for module in self.modules() if isinstance(module, Vgg | nn.RNNBase)]

    def output_lengths(self, lengths: Tensor) -> Tensor:
        return reduce(_subsampled, self._later_steps, _rounded_up(lengths, self._input_step))

    def forward(self, features: Tensor, lengths: Tensor) -> Encoded:
        x = self.enc[0](features, lengths) if self._has_vgg else features[:, :: self._input_step]
        x = self.enc[-1](x, _rounded_up(lengths, self._input_step))
        return Encoded.of(x, self.output_lengths(lengths))


class TransducersRnnEncoder(RnnEncoder):
    """ESPnet1's transducer has an encoder of its own, which differs if it has no projection."""

    sums_directions = True


class Vgg(nn.Module):
    """Two blocks of two convolutions and a pooling, which keep one frame in four."""

    step = 4

    def __init__(self) -> None:
        super().__init__()
        self.conv1_1 = nn.Conv2d(1, 64, 3, padding=1)
        self.conv1_2 = nn.Conv2d(64, 64, 3, padding=1)
        self.conv2_1 = nn.Conv2d(64, 128, 3, padding=1)
        self.conv2_2 = nn.Conv2d(128, 128, 3, padding=1)

    @staticmethod
    def output_size(features: int) -> int:
        return 128 * -(-features // 4)

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        x = x * Padding(lengths, x).valid[..., None]
        image = torch.permute(x[..., None], (0, 3, 1, 2))  # the channel last in memory is faster
        for block in (self.conv1_1, self.conv1_2), (self.conv2_1, self.conv2_2):
            padded = ~Padding(lengths, image[:, 0]).valid[:, None, :, None]
            for convolution in block:
                # Zeros are what a row alone is padded with, and after a ReLU they lose any pooling.
                image = convolution(image).masked_fill_(padded, 0).relu_()
            image, lengths = F.max_pool2d(image, 2, ceil_mode=True), _rounded_up(lengths, 2)
        return image.transpose(1, 2).flatten(2)


class ProjectedLayers(nn.Module):
    """Recurrent layers, each followed by its subsampling and a projection."""

    def __init__(self, input_size: int, options: RnnEncoderOptions) -> None:
        super().__init__()
        self.dropout = Dropout(options.dropout_rate)
        self._layers: list[tuple[nn.RNNBase, nn.Linear, int]] = []
        for index, step in enumerate(options.frame_steps[1:]):
            rnn = _recurrent(options.eprojs if index else input_size, 1, options)
            projection = nn.Linear(_output_size(rnn), options.eprojs)
            self.add_module(f"birnn{index}" if rnn.bidirectional else f"rnn{index}", rnn)
            self.add_module(f"bt{index}", projection)
            self._layers.append((rnn, projection, step))

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        for index, (rnn, projection, step) in enumerate(self._layers):
            x = _run(rnn, self.dropout(x).tanh() if index else x, lengths)
            x, lengths = projection(x[:, ::step]), _subsampled(lengths, step)
        return x


class PlainLayers(nn.Module):
    """A stack with one projection at its end."""

    def __init__(self, input_size: int, options: RnnEncoderOptions) -> None:
        super().__init__()
        self.nbrnn = _recurrent(input_size, options.elayers, options)
        self.l_last = nn.Linear(_output_size(self.nbrnn), options.eprojs)

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        return self.l_last(_run(self.nbrnn, x, lengths)).tanh()


class SummedLayers(nn.Module):
    """A stack with one projection at its end, which adds up each layer's two directions."""

    def __init__(self, input_size: int, options: RnnEncoderOptions) -> None:
        super().__init__()
        sizes = [input_size] + [options.eunits] * (options.elayers - 1)
        self._layers = [_recurrent(size, 1, options) for size in sizes]
        for index, rnn in enumerate(self._layers):
            self.add_module(f"birnn{index}" if rnn.bidirectional else f"rnn{index}", rnn)
        self.dropout = Dropout(options.dropout_rate)
        self.l_last = nn.Linear(options.eunits, options.eprojs)

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        for index, rnn in enumerate(self._layers):
            x = _run(rnn, self.dropout(x) if index else x, lengths)
            x = torch.add(*x.chunk(2, dim=2)) if rnn.bidirectional else x
        return self.l_last(x).tanh()


def _recurrent(input_size: int, layers: int, options: RnnEncoderOptions) -> nn.RNNBase:
    return (nn.LSTM if "lstm" in options.etype else nn.GRU)(
        input_size,
        options.eunits,
        layers,
        batch_first=True,
        dropout=options.dropout_rate if layers > 1 else 0.0,
        bidirectional="b" in options.etype,
    )


def _output_size(rnn: nn.RNNBase) -> int:
    return rnn.hidden_size * (1 + rnn.bidirectional)


def _rounded_up(lengths: Tensor, step: int) -> Tensor:
    return (lengths + step - 1) // step  # ONNX would round a negative quotient the other way


def _subsampled(lengths: Tensor, step: int) -> Tensor:
    """ESPnet1's rounding, which drops a last frame now and then if the step is above 2."""
    return (lengths + 1) // step if step > 1 else lengths


def _run(rnn: nn.RNNBase, x: Tensor, lengths: Tensor) -> Tensor:
    run = run_dense if x.is_cpu else run_packed
    if x.is_cpu and is_recomputed(rnn):  # which does not call its `forward`
        run = partial(checkpoint, run, use_reentrant=False)
    with recurrent_precision(x):
        return run(rnn, x.to(next(rnn.parameters()).dtype), lengths)


def run_packed(rnn: nn.RNNBase, x: Tensor, lengths: Tensor) -> Tensor:
    packed = pack_padded_sequence(x, lengths.clamp(min=1), batch_first=True, enforce_sorted=False)
    return pad_packed_sequence(rnn(packed)[0], batch_first=True, total_length=x.size(1))[0]


def run_dense(rnn: nn.RNNBase, x: Tensor, lengths: Tensor) -> Tensor:
    """Run an RNN on a padded batch without packing, which is several times faster on a CPU.

    The backward direction reads each row reversed within its length, so padding always comes last.
    """
    x, time = x.transpose(0, 1), torch.arange(x.size(1))[:, None]
    mirrored = torch.where(time < lengths, lengths - 1 - time, time)
    places = (mirrored * x.size(1) + torch.arange(x.size(1))).flatten()

    def reverse(frames: Tensor) -> Tensor:
        return frames.flatten(0, 1).index_select(0, places).view(frames.shape)

    for layer in range(rnn.num_layers):
        x = F.dropout(x, rnn.dropout, rnn.training) if layer else x
        outputs = [_one_way(rnn, f"l{layer}", x)]
        if rnn.bidirectional:
            outputs.append(reverse(_one_way(rnn, f"l{layer}_reverse", reverse(x))))
        x = torch.cat(outputs, dim=2)
    return x.transpose(0, 1)


def _one_way(rnn: nn.RNNBase, suffix: str, x: Tensor) -> Tensor:
    """Run one direction of one layer over (time, rows, width)."""
    names = "weight_ih", "weight_hh", "bias_ih", "bias_hh"
    weights = [getattr(rnn, f"{name}_{suffix}") for name in names]
    start = x.new_zeros(1, x.size(1), rnn.hidden_size)
    # With biases; one layer; no dropout; fit for a backward pass or not; one way; time first
    shape = True, 1, 0.0, torch.is_grad_enabled(), False, False
    if isinstance(rnn, nn.LSTM):
        return torch.lstm(x, (start, start), weights, *shape)[0]
    return torch.gru(x, start, weights, *shape)[0]
