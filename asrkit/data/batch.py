"""Batches. Their lengths stay on the host, where counting and masking cost no synchronisation."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from asrkit.formats.vocabulary import path_length

B = TypeVar("B", bound="Batch")
S = TypeVar("S", bound="SpeechBatch")


@dataclass(frozen=True, kw_only=True)
class Batch:
    ids: list[str]
    stream: str = "main"  # the name of the stream that it came from

    def __len__(self) -> int:
        return len(self.ids)

    def to(self: B, device: torch.device, dtype: torch.dtype) -> B:
        """Move the data, and give its floating-point part this type."""
        return self._map(
            lambda x: x.to(device, dtype if x.is_floating_point() else None, non_blocking=True)
        )

    def pin_memory(self: B) -> B:
        return self._map(Tensor.pin_memory)

    def _map(self: B, change: Callable[[Tensor], Tensor]) -> B:
        changed = {
            name: change(value)
            for name, value in vars(self).items()
            if isinstance(value, Tensor) and not name.endswith("lengths")
        }
        return dataclasses.replace(self, **changed)  # type: ignore[arg-type]


@dataclass(frozen=True, kw_only=True)
class TextBatch(Batch):
    tokens: Tensor  # (rows, tokens), padded with zeros, without start or end
    token_lengths: Tensor

    def transcripts(self) -> list[list[int]]:
        return unpad(self.tokens, self.token_lengths)

    def inputs_and_targets(self, start: int, end: int) -> tuple[Tensor, Tensor]:
        """Return the tokens after a start, and before an end padded with -1, for prediction."""
        targets = F.pad(self.tokens, (0, 1))
        place = torch.arange(targets.size(1), device=targets.device)
        lengths = self.token_lengths.to(targets.device, non_blocking=True)[:, None]
        targets = targets.masked_fill(place == lengths, end).masked_fill(place > lengths, -1)
        return F.pad(self.tokens, (1, 0), value=start), targets


@dataclass(frozen=True, kw_only=True)
class SpeechBatch(TextBatch):
    features: Tensor  # (rows, frames, bins), padded with zeros
    feature_lengths: Tensor
    path_lengths: Tensor  # the fewest frames in which CTC can spell each transcript

    @classmethod
    def of(
        cls: type[S],
        ids: list[str],
        features: Tensor,
        lengths: Tensor,
        transcripts: Sequence[Sequence[int]],
        stream: str = "main",
    ) -> S:
        """Join padded features with their transcripts, which go to the same device."""
        tokens, token_lengths = pad_tokens(transcripts)
        return cls(
            ids=ids,
            stream=stream,
            features=features,
            feature_lengths=lengths,
            tokens=tokens.to(features.device, non_blocking=True),
            token_lengths=token_lengths,
            path_lengths=torch.tensor([path_length(row) for row in transcripts]),
        )

    def as_espnet_tensors(self, subsampling: int = 1) -> tuple[Tensor, ...]:
        """Return ESPnet1's (xs_pad, ilens, ys_pad): longest first, the tokens padded with -1."""
        order = self.feature_lengths.argsort(descending=True, stable=True)
        step, device = int(subsampling), self.features.device
        padded = torch.arange(self.tokens.size(1)) >= self.token_lengths[:, None]
        tokens, lengths = self.tokens.masked_fill(padded.to(device), -1), self.feature_lengths
        return self.features[order, ::step], -(-lengths[order] // step).to(device), tokens[order]

    @staticmethod
    def of_espnet_tensors(xs_pad: Tensor, ilens: Tensor, ys_pad: Tensor) -> "SpeechBatch":
        transcripts = [[token for token in row if token >= 0] for row in ys_pad.tolist()]
        ids = [f"row {row}" for row in range(len(xs_pad))]
        return SpeechBatch.of(ids, xs_pad, torch.as_tensor(ilens).cpu(), transcripts)

    def relabelled(self, rows: list[int], transcripts: list[list[int]]) -> "SpeechBatch":
        """Return some of the utterances, with these transcripts."""
        ids, lengths = [self.ids[row] for row in rows], self.feature_lengths[rows]
        return SpeechBatch.of(ids, self.features[rows], lengths, transcripts, self.stream)


@dataclass(frozen=True, kw_only=True)
class TwoViewBatch(SpeechBatch):
    """Speech in the student's view, and in its teacher's."""

    teacher_features: Tensor
    teacher_lengths: Tensor


@dataclass(frozen=True, kw_only=True)
class SpeakerBatch(SpeechBatch):
    """Speech whose entries in data.json have a speaker vector as their second input."""

    speaker_vectors: Tensor  # (rows, size)

    def as_espnet_tensors(self, subsampling: int = 1) -> tuple[Tensor, ...]:
        order = self.feature_lengths.argsort(descending=True, stable=True)
        return *super().as_espnet_tensors(subsampling), self.speaker_vectors[order]


@dataclass(frozen=True, kw_only=True)
class TwiceAugmentedBatch(SpeechBatch):
    """Each utterance has two rows, one after the other: two views whose frames are paired."""

    @staticmethod
    def of_other_view(rows: Tensor) -> Tensor:
        return rows.view(-1, 2, *rows.shape[1:]).flip(1).view_as(rows)


class Segment(NamedTuple):
    start: float  # in seconds
    end: float
    tokens: Sequence[int]


class Window(NamedTuple):
    """What is said in a row of a batch, and how the decoder is asked for it."""

    segments: list[Segment]
    cut_off: float | None = None  # the start of an utterance that is left to the next window
    is_timed: bool = False
    context: Sequence[Segment] = ()  # which stands for the transcript so far
    language: str | None = None

    @property
    def tokens(self) -> list[int]:
        return [token for segment in self.segments for token in segment.tokens]


@dataclass(frozen=True, kw_only=True)
class WindowBatch(SpeechBatch):
    """Its `tokens` are the plain transcripts, and its ids those of the utterances, joined by +."""

    windows: list[Window]


def pad(rows: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    return pad_sequence(list(rows), batch_first=True), torch.tensor([len(row) for row in rows])


def pad_matrices(matrices: Sequence[np.ndarray]) -> tuple[Tensor, Tensor]:
    return pad([torch.from_numpy(np.array(matrix, np.float32, order="C")) for matrix in matrices])


def pad_tokens(rows: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
    return pad([torch.tensor(row, dtype=torch.long) for row in rows])


def unpad(tokens: Tensor, lengths: Tensor) -> list[list[int]]:
    return [row[:length] for row, length in zip(tokens.tolist(), lengths.tolist(), strict=True)]
