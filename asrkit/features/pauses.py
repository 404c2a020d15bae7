"""Cutting a long recording at its pauses, while holding only a little of it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

_FRAMES_PER_SECOND = 100
_SMOOTHING = 5  # frames
_SENTENCE_PAUSE = 60  # frames; a pause this long is taken to end a sentence
_MARGIN = 50  # frames of a pause that stay with the speech on either side
_ABOVE_NOISE, _DEEPEST_NOISE, _FLAT = 10.0, 50.0, 6.0  # decibels


class Piece(NamedTuple):
    start: int  # in samples
    samples: np.ndarray


def cut_at_pauses(blocks: Iterable[np.ndarray], rate: int, longest: float) -> Iterator[Piece]:
    """Yield pieces of at most `longest` seconds. A recording that is no longer stays whole."""
    hop, limit = rate // _FRAMES_PER_SECOND, int(longest * rate)
    start, held = 0, np.zeros(0, np.float32)
    for block in blocks:
        held = np.concatenate([held, block])
        while len(held) > limit:
            end = hop * _next_cut(_levels(held[:limit], hop))
            yield from _unless_flat(Piece(start, held[:end]), hop)
            start, held = start + end, held[end:]
    if start == 0 and len(held) and np.ptp(held):
        yield Piece(0, held)
    while start and len(held) >= _SMOOTHING * hop:
        end = hop * (_first_sentence_end(_levels(held, hop)) or len(held))
        yield from _unless_flat(Piece(start, held[:end]), hop)
        start, held = start + end, held[end:]


def _levels(samples: np.ndarray, hop: int) -> np.ndarray:
    """Each frame's loudness in decibels, without any offset, and smoothed."""
    power = samples[: len(samples) // hop * hop].reshape(-1, hop).var(axis=1)
    padded = np.pad(power, _SMOOTHING // 2, mode="edge")
    return 10 * np.log10(np.convolve(padded, np.ones(_SMOOTHING) / _SMOOTHING, "valid") + 1e-10)


def _unless_flat(piece: Piece, hop: int) -> Iterator[Piece]:
    """Steady noise holds no speech, though a model that normalises its level may hear some."""
    if np.ptp(_levels(piece.samples, hop)) >= _FLAT:
        yield piece


def _pauses(levels: np.ndarray) -> np.ndarray:
    """Return the (start, end) of each run of frames that are near the noise."""
    noise, speech = np.percentile(levels, [10, 99])
    noise = max(noise, speech - _DEEPEST_NOISE)  # or digital silence would hide all other pauses
    is_quiet = levels < noise + min(_ABOVE_NOISE, (speech - noise) / 2)
    return np.flatnonzero(np.diff(is_quiet, prepend=False, append=False)).reshape(-1, 2)


def _first_sentence_end(levels: np.ndarray) -> int | None:
    for start, end in _pauses(levels).tolist():
        if start == 0 and end > 2 * _MARGIN:
            return int(end - _MARGIN)
        if start > 0 and end - start >= _SENTENCE_PAUSE and end < len(levels):
            return int(min(start + _MARGIN, (start + end) // 2))
        if start > 0 and end - start > 2 * _MARGIN:
            return int(start + _MARGIN)
    return None


def _next_cut(levels: np.ndarray) -> int:
    """At the first long pause; else in the longest one, or at the quietest moment."""
    if cut := _first_sentence_end(levels):
        return cut
    earliest = len(levels) // 4
    if later := [pause for pause in _pauses(levels).tolist() if pause[0] >= earliest]:
        return int(sum(max(later, key=lambda pause: pause[1] - pause[0])) // 2)
    return earliest + int(levels[earliest:].argmin())
