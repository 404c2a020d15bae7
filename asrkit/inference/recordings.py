"""Recognising recordings of any length: each is cut into chunks, and all share batches."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, product
from typing import NamedTuple, TypeVar

import numpy as np

from asrkit.errors import UserError
from asrkit.formats.transcripts import Alternative, Passage, Transcript, join_texts
from asrkit.inference.model import LoadedModel
from asrkit.inference.runtime import batch_limits
from asrkit.inference.words import passage_of
from asrkit.machine.runtime import release_freed_memory
from asrkit.search.interface import Hypothesis
from asrkit.text.tokenizers import SPACE

_CHUNKS_FOR_LANGUAGE = 4
_WINDOWS_BETWEEN_RELEASES = 6  # of memory, which then has to be faulted in again


@dataclass(frozen=True)
class Audio:
    """A recording that is read a block at a time, and so is never held whole."""

    name: str  # for warnings
    waveform: Callable[[int], Iterable[np.ndarray]]  # blocks of samples, at that sample rate


A = TypeVar("A", bound=Audio)


class Result(NamedTuple):
    """What was recognised in a recording."""

    transcript: Transcript
    is_cut: bool  # since it is longer than the model takes


@dataclass
class _Progress:
    """Of one recording, from its first block until all its chunks are recognised."""

    name: str
    samples: int = 0
    language: str | None = None
    error: UserError | None = None
    passages: list[Passage] = field(default_factory=list)
    nbests: list[list[Hypothesis]] = field(default_factory=list)


class _Waiting(NamedTuple):
    """A chunk that waits for its batch. Its samples are not kept, to save memory."""

    recording: _Progress
    start: float  # in seconds
    end: float
    features: np.ndarray  # the encoder's input


def recognize(
    model: LoadedModel, recordings: Iterable[A]
) -> Iterator[tuple[A, Result | UserError]]:
    """Yield each recording in order, with its result or the reason why it cannot be read."""
    max_seconds = batch_limits(model.recognizer.device).sorted_seconds
    waiting, seconds, windows = list[_Waiting](), 0.0, 0
    read: list[tuple[A, _Progress]] = []

    def flush() -> Iterator[tuple[A, Result | UserError]]:
        _recognize_chunks(model, waiting)
        yield from ((audio, done.error or _result(model, done)) for audio, done in read)
        waiting.clear()
        read.clear()

    for audio in recordings:
        progress = _Progress(audio.name)
        for chunk in _chunks(model, audio, progress):
            waiting.append(chunk)
            if (seconds := seconds + chunk.end - chunk.start) >= max_seconds:
                yield from flush()
                seconds, windows = 0.0, windows + 1
                if windows % _WINDOWS_BETWEEN_RELEASES == 0:
                    release_freed_memory()
        read.append((audio, progress))
    yield from flush()
    release_freed_memory()


def _chunks(model: LoadedModel, audio: Audio, progress: _Progress) -> Iterator[_Waiting]:
    """Also note the recording's length, its language, and any error in reading it."""
    rate = model.sample_rate

    def counted() -> Iterator[np.ndarray]:
        for block in audio.waveform(rate):
            progress.samples += len(block)
            yield block

    try:
        chunks, opening = model.chunks(counted(), audio.name), []
        if model.network.detects_language and not model.options.language:
            opening = [*islice(chunks, _CHUNKS_FOR_LANGUAGE)]
        # One language for all, since a short chunk is easily mistaken. A lone one's search tells.
        if len(opening) > 1:
            speech = model.input_of(np.concatenate([chunk.samples for chunk in opening]))
            progress.language = model.recognizer.detect_language(speech)
        for first, samples in chain(opening, chunks):
            start, features = first / rate, model.input_of(samples.copy())  # never a view of more
            yield _Waiting(progress, start, start + len(samples) / rate, features)
    except UserError as error:
        progress.error = error


def _recognize_chunks(model: LoadedModel, waiting: Sequence[_Waiting]) -> None:
    for language in dict.fromkeys(chunk.recording.language for chunk in waiting):
        group = [chunk for chunk in waiting if chunk.recording.language == language]
        recognizer = model.recognizer.with_language(language) if language else model.recognizer
        names = [chunk.recording.name for chunk in group]
        found = recognizer.recognize([chunk.features for chunk in group], names)
        for (progress, start, end, _), nbest in zip(group, found, strict=True):
            progress.nbests.append(nbest)
            if (passage := passage_of(model, nbest[0], start, end)).text:
                progress.passages.append(passage)


def _result(model: LoadedModel, progress: _Progress) -> Result:
    alternatives = (
        alternative_of(model, parts) for parts in _best_paths(progress.nbests, model.options.nbest)
    )
    is_cut = progress.samples > model.chunk_seconds * model.sample_rate
    return Result(Transcript(tuple(progress.passages), tuple(alternatives)), is_cut)


def _best_paths(nbests: Sequence[list[Hypothesis]], size: int) -> list[tuple[Hypothesis, ...]]:
    """Return the best ways to take one hypothesis from each chunk, with each one's best first."""
    paths: list[tuple[float, tuple[Hypothesis, ...]]] = [(0.0, ())]
    for nbest in nbests:
        # A search may rank by more than the score, and its order is kept.
        scores = np.minimum.accumulate([hypothesis.score for hypothesis in nbest]).tolist()
        pairs = product(paths, zip(scores, nbest, strict=True))
        best = heapq.nlargest(size, pairs, key=lambda pair: pair[0][0] + pair[1][0])
        paths = [(total + score, (*path, last)) for (total, path), (score, last) in best]
    return [path for _, path in paths]


def alternative_of(model: LoadedModel, parts: Sequence[Hypothesis]) -> Alternative:
    """Join the hypotheses of a recording's chunks."""
    space = model.vocabulary.encode([SPACE]) if SPACE in model.vocabulary else []
    tokens = [token for part in parts if part.tokens for token in (*space, *part.tokens)]
    text = join_texts([text for part in parts if (text := model.text_of(part.tokens))])
    return Alternative(text, tuple(tokens[len(space) :]), float(sum(part.score for part in parts)))
