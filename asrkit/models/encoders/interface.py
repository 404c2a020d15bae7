"""What training, searching and exporting ask of an encoder."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any, ClassVar, Literal, NamedTuple

import torch
from torch import Tensor, nn

from asrkit.errors import UserError
from asrkit.models.padding import Encoded
from asrkit.models.recomputing import stacked_blocks

_LONG_INPUT = 10**8  # so long that what is lost at the edges rounds away


@dataclass(frozen=True)
class NoOptions:
    """No options"""


class Posteriors(NamedTuple):
    """A head that is used here but owned elsewhere, so that its weights are stored once."""

    of: Callable[[Tensor], Tensor]
    size: int


class Chunking(NamedTuple):
    """The input frames of live speech that one step takes, and by which the next one is later."""

    window: int
    shift: int


@dataclass(frozen=True)
class InputSpec:
    """What a model takes as input. Lengths are in feature frames, or in samples for waveforms."""

    size: int  # of each frame; 1 for waveforms
    sample_rate: int | None = None  # None for features
    max_length: int | None = None
    is_padded: bool = False  # to `max_length`, so a short input costs as much as a long one
    needs_vad: bool = False  # it finds words in any sound, so it must be given only speech
    suits_long_utterances: bool = False  # longer than those that it was trained on here
    can_stream: bool = False


class Encoder(nn.Module, ABC):
    """Maps features or waveforms to frames. A subclass is built from `(input_size, options)`.

    Each utterance's output must be what it would be alone, whatever its padding holds.
    """

    Options: ClassVar[type] = NoOptions
    sample_rate: int | None = None  # set by an encoder of waveforms, whose input size is 1
    # That costs it no accuracy. Decoding goes down to it where the hardware gains by that.
    lowest_precision: Literal["float32", "bfloat16", "int8"] = "float32"
    _in_bfloat16 = False

    def __init__(self, input_size: int, width: int) -> None:
        super().__init__()
        self.input_size = input_size
        self.width = width

    @property
    def input_spec(self) -> InputSpec:
        return InputSpec(self.input_size, self.sample_rate)

    @abstractmethod
    def forward(self, features: Tensor, lengths: Tensor) -> Encoded:
        """Encode (batch, frames, input size) as (batch, frames, width). Lengths stay on the CPU."""

    def __call__(self, features: Tensor, *others: Any, **named: Any) -> Any:
        if not self._in_bfloat16:
            return super().__call__(features, *others, **named)
        with torch.autocast(features.device.type, torch.bfloat16):
            frames, padding = super().__call__(features, *others, **named)
        return Encoded(frames.float(), padding)

    def use_bfloat16(self) -> None:
        """Compute under bfloat16 autocast from now on, for decoding. The frames stay float32."""
        self._in_bfloat16 = True

    def output_lengths(self, lengths: Tensor) -> Tensor:
        """Map input lengths to output lengths. Override it if the encoder subsamples."""
        return lengths

    def tap(self, layers: Collection[int], condition_on: Posteriors | None = None) -> None:
        """Also return these layers' frames from now on, as `Encoded.inner`. Layers count from 1.

        With `condition_on`, its posteriors of those frames are fed to the next layer.
        """
        raise UserError("this encoder has no inner layers to tap", where=type(self).__name__)

    def checkpointed_parts(self) -> list[nn.Module]:
        """Return the modules that activation checkpointing runs again, one at a time."""
        return stacked_blocks(self) or [self]

    def use_chunks(self, size: int) -> None:
        """Outside training, encode as streaming in chunks of `size` output frames would."""
        if size:
            self.chunking(size)

    def chunking(self, size: int | None) -> Chunking:
        """Return the input window for chunks of `size` output frames; by default, its smallest."""
        cure = "Train a Conformer with chunk-sizes, as egs/an4/streaming1 does."
        raise UserError("this model's encoder needs whole utterances", cure=cure)

    def initial_state(self) -> list[Tensor]:
        """Return the state of a new stream: zeros, each tensor with a batch dimension of 1."""
        raise NotImplementedError

    def step(self, window: Tensor, state: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """Encode a (batch, window, input size), or a shorter last one, and give the next state."""
        raise NotImplementedError

    def end_at(self, layer: int) -> None:
        """Drop the layers above this one, counted from 1, so that its frames are the output."""
        raise UserError("this encoder gives only its last layer", where=type(self).__name__)

    @cached_property
    def frame_shift(self) -> int:
        """Input frames, or samples, from one output frame to the next."""
        return round(_LONG_INPUT / int(self.output_lengths(torch.tensor(_LONG_INPUT))))

    @cached_property
    def shortest_input(self) -> int:
        """The fewest input frames, or samples, that give an output frame."""
        return next(n for n in count(1) if self.output_lengths(torch.tensor(n)) > 0)
