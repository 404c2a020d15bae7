"""Corpora: what turns indices into a batch."""

import logging
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

import numpy as np
import torch

from asrkit.audio.bandwidth import rate_within
from asrkit.audio.excerpts import read_excerpt
from asrkit.audio.waveforms import resample
from asrkit.data.batch import (
    Batch,
    SpeakerBatch,
    SpeechBatch,
    TextBatch,
    TwiceAugmentedBatch,
    TwoViewBatch,
    pad_matrices,
    pad_tokens,
)
from asrkit.data.plan import Plan, fill_batches
from asrkit.data.sentences import PackedSentences
from asrkit.errors import UserError, some
from asrkit.features.pipeline import FeaturePipeline
from asrkit.features.preprocess import Preprocess
from asrkit.files import stream_lines
from asrkit.formats.ark import read_matrix
from asrkit.formats.data_json import SOUND_FRAMES_PER_SECOND, require_dimension
from asrkit.formats.tables import normalize_text
from asrkit.formats.utterances import Utterance, UtteranceTable
from asrkit.formats.vocabulary import Vocabulary

logger = logging.getLogger(__name__)
# A teacher's input: no augmentation; only what changes time, so that the frames stay paired; or
# the features as they are stored, with no transform at all
TeacherView = Literal["clean", "aligned", "stored"]
_MAX_CACHED_VALUES = 2**26  # 256 MB, or two hours of 80 bins


class Corpus(Protocol):
    def load(self, indices: Sequence[int], seed: Sequence[int] = ()) -> Batch:
        """Load a batch. Its augmentation depends on the seed and the indices alone."""

    def size(self, indices: Sequence[int]) -> int:
        """A measure of the memory that this batch needs."""

    def fingerprint(self) -> int:
        """A checksum, by which a resumed run notices other data."""


class _Row(NamedTuple):
    id: str
    views: list[np.ndarray]  # the student's features and, if there is a teacher, the teacher's
    token_ids: Sequence[int]
    speaker_vector: str | None


@dataclass(frozen=True)
class SpeechCorpus:
    utterances: Sequence[Utterance]
    preprocess: Preprocess = Preprocess()
    teacher_view: TeacherView | None = None
    sample_rate: int | None = None  # at which audio is read, for an encoder of waveforms
    feature_pipeline: FeaturePipeline | None = None  # or what makes features of that audio
    bandwidth: float | None = None  # to which that audio is limited, in Hz
    augments_twice: bool = False  # alike in time, and otherwise independently
    keeps_speech: bool = False  # for a teacher that reads the audio for itself
    _cache: dict[int, np.ndarray] = field(default_factory=dict, init=False, compare=False)

    def load(self, indices: Sequence[int], seed: Sequence[int] = ()) -> SpeechBatch:
        rows = [row for index in indices for row in self._rows(index, seed)]
        views = zip(*(row.views for row in rows), strict=True)
        student, *teachers = map(pad_matrices, views)
        kind = TwiceAugmentedBatch if self.augments_twice else SpeechBatch
        batch = kind.of([row.id for row in rows], *student, [row.token_ids for row in rows])
        for features, lengths in teachers:
            batch = TwoViewBatch(**vars(batch), teacher_features=features, teacher_lengths=lengths)
        if type(batch) is SpeechBatch and (
            places := [*filter(None, (r.speaker_vector for r in rows))]
        ):
            vectors, _ = pad_matrices([read_matrix(place).ravel() for place in places])
            batch = SpeakerBatch(**vars(batch), speaker_vectors=vectors)
        return batch

    @cached_property
    def table(self) -> UtteranceTable:
        return UtteranceTable.of(self.utterances)

    def require_input_size(self, size: int, where: object) -> None:
        stored = (
            self.table[self.table.column("is_sound") == 0] if self.feature_pipeline else self.table
        )
        require_dimension(stored, size, where)

    def input_lengths(self) -> torch.Tensor:
        """Return the length of each utterance's input. For sound it may be a frame short."""
        lengths = frames = self.table.column("frames")
        if self.sample_rate:
            lengths = frames * self.sample_rate // SOUND_FRAMES_PER_SECOND
        elif self.feature_pipeline:
            samples = frames * self.feature_pipeline.sample_rate // SOUND_FRAMES_PER_SECOND
            lengths = np.where(
                self.table.column("is_sound"),
                self.feature_pipeline.fbank.frames_in(samples),
                frames,
            )
        return torch.from_numpy(lengths)

    def size(self, indices: Sequence[int]) -> int:
        return len(indices) * int(self.table.columns["frames"][list(indices)].max())

    def fingerprint(self) -> int:
        return self.table.checksum()

    def _rows(self, index: int, seed: Sequence[int]) -> list[_Row]:
        utterance, copies = self.utterances[index], 2 if self.augments_twice else 1
        matrix, rng = self.matrix(index), np.random.default_rng([*seed, index])
        preprocess = self.preprocess
        if not (self.teacher_view or self.keeps_speech):  # a teacher would still label the speech
            noise = preprocess.instead_of_speech(matrix, rng)
            if noise is not None:
                return [_Row(utterance.id, [noise], (), utterance.speaker_vector)] * copies
        if self.teacher_view == "aligned" or self.augments_twice:
            timing, preprocess = preprocess.split_off_timing()
            matrix = timing(matrix, rng)
        augmented, for_teacher = [preprocess(matrix, rng) for _ in range(copies)], []
        if self.teacher_view == "stored":
            for_teacher = [matrix]
        elif self.teacher_view:
            for_teacher = [preprocess.without_augmentation()(matrix, rng)]
        own = utterance.token_ids, utterance.speaker_vector
        return [_Row(utterance.id, [view, *for_teacher], *own) for view in augmented]

    def matrix(self, index: int) -> np.ndarray:
        """Return an utterance's input before any transform, as (frames, size) or (samples, 1)."""
        utterance = self.utterances[index]
        if utterance.excerpt and self.sample_rate:
            return self._waveform(utterance, self.sample_rate)[:, None]
        if (matrix := self._cache.get(index)) is None:
            matrix = self._features(utterance)
            if self._is_small:
                self._cache[index] = matrix
        return matrix

    def _waveform(self, utterance: Utterance, sample_rate: int) -> np.ndarray:
        assert utterance.excerpt
        narrow_rate = rate_within(self.bandwidth, sample_rate)
        samples = read_excerpt(Path(utterance.features), utterance.excerpt, narrow_rate)
        return resample(samples, narrow_rate, sample_rate)

    def _features(self, utterance: Utterance) -> np.ndarray:
        if utterance.excerpt:
            if not self.feature_pipeline:
                cure = "Give --cmvn to compute features on the fly, or list dumped ones."
                raise UserError(
                    "it is sound, and features are needed", where=utterance.id, cure=cure
                )
            samples = self._waveform(utterance, self.feature_pipeline.sample_rate)
            return self.feature_pipeline(samples, seed=zlib.crc32(utterance.id.encode()))
        matrix = np.ascontiguousarray(read_matrix(utterance.features))
        if matrix.shape != (shape := (utterance.frames, utterance.dimension)):
            cause = f"its features are {matrix.shape}, but data.json says {shape}"
            raise UserError(cause, where=utterance.id, cure="Make data.json again.")
        return matrix

    @cached_property
    def _is_small(self) -> bool:
        """Small corpora are passed through so often that decompressing them would show."""
        sizes = (
            self.feature_pipeline.size if self.feature_pipeline else self.table.column("dimension")
        )
        return bool((self.input_lengths().numpy() * sizes).sum() <= _MAX_CACHED_VALUES)


@dataclass(frozen=True)
class TextCorpus:
    sentences: Sequence[Sequence[int]]

    @classmethod
    def read(cls, path: Path, vocabulary: Vocabulary) -> "TextCorpus":
        """Read one sentence a line, its tokens apart."""
        return cls._of((row for _, row in _numbered_sentences(path, vocabulary)), vocabulary, path)

    @classmethod
    def read_speakable(cls, path: Path, vocabulary: Vocabulary, max_tokens: int) -> "TextCorpus":
        """Read the sentences, and leave out those that a TTS cannot say."""
        sentences = dict(_numbered_sentences(path, vocabulary))
        total = len(sentences)
        faults: dict[str, Callable[[list[str]], bool]] = {
            "tokens that the dictionary lacks": lambda row: any(t not in vocabulary for t in row),
            f"more than {max_tokens} tokens": lambda row: len(row) > max_tokens,
        }
        for reason, has_fault in faults.items():
            if lines := [line for line, row in sentences.items() if has_fault(row)]:
                said = "%s: left out %d of %d sentences, for %s: lines %s"
                logger.warning(said, path, len(lines), total, reason, some(map(str, lines)))
            for line in lines:
                del sentences[line]
        return cls._of(sentences.values(), vocabulary, path)

    @classmethod
    def _of(
        cls, sentences: Iterable[list[str]], vocabulary: Vocabulary, path: Path
    ) -> "TextCorpus":
        if not (encoded := PackedSentences(map(vocabulary.encode, sentences))):
            raise UserError("holds no sentences that can be used", where=path)
        return cls(encoded)

    def plan(self, batch_size: Callable[[int], int]) -> Plan:
        """Batch the sentences from the longest. `batch_size` is given a batch's most tokens."""
        lengths = [len(sentence) for sentence in self.sentences]
        order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
        return fill_batches(order, lengths, lambda batch, tokens: len(batch) < batch_size(tokens))

    def load(self, indices: Sequence[int], seed: Sequence[int] = ()) -> TextBatch:
        tokens, lengths = pad_tokens([self.sentences[index] for index in indices])
        ids = [f"sentence {index + 1}" for index in indices]
        return TextBatch(ids=ids, tokens=tokens, token_lengths=lengths)

    def size(self, indices: Sequence[int]) -> int:
        return len(indices) * max(len(self.sentences[index]) for index in indices)

    def fingerprint(self) -> int:
        """Checksum the sentences as Python prints a list of lists, as snapshots have it."""
        checksum = zlib.crc32(b"[")
        for index, sentence in enumerate(self.sentences):
            checksum = zlib.crc32(f"{', ' if index else ''}{sentence}".encode(), checksum)
        return zlib.crc32(b"]", checksum)


def _numbered_sentences(path: Path, vocabulary: Vocabulary) -> Iterator[tuple[int, list[str]]]:
    """A token is put in NFC only if the dictionary does not have it as it is."""
    for number, line in enumerate(stream_lines(path), 1):
        if tokens := line.split():
            yield number, [t if t in vocabulary else normalize_text(t) for t in tokens]
