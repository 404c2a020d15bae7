"""Cutting a long recording at its pauses, while holding only a little of it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_FRAMES_PER_SECOND = 100
_LONGEST_PIECE = 15  # seconds, once it is cut at all: longer ones cost memory and accuracy
_FRAGMENT = 1 / 8  # of the longest that a model takes. A shorter piece would lack context

# In frames
_SMOOTHING, _NEARBY = 5, 200
_MARGIN = 50  # of a pause stays with the speech on either side
_SENTENCE_PAUSE, _TURN_PAUSE = 60, 25  # ends a sentence; does so if the sound then changes

# In decibels
_ABOVE_NOISE, _BELOW_SPEECH, _DEEPEST_NOISE, _FLAT, _CHANGE = 10, 18, 50, 6, 7


class AudioSegment(NamedTuple):
    start: int  # in samples
    samples: np.ndarray


def cut_at_pauses(
    blocks: Iterable[np.ndarray], rate: int, longest: float
) -> Iterator[AudioSegment]:
    """Yield pieces of at most `longest` seconds. A recording that is no longer stays whole."""
    hop, limit = rate // _FRAMES_PER_SECOND, int(longest * rate)
    fragment = int(_FRAGMENT * longest * _FRAMES_PER_SECOND)
    start, held = 0, np.zeros(0, np.float32)
    for block in blocks:
        held = np.concatenate([held, block])
        while len(held) > limit:
            limit = min(limit, _LONGEST_PIECE * rate)
            levels = _levels(held[:limit], hop)
            end = hop * (_first_sentence_end(levels, fragment) or _least_harmful_cut(levels))
            yield from _unless_flat(AudioSegment(start, held[:end]), hop)
            start, held = start + end, held[end:]
    if start == 0 and len(held) and np.ptp(held):
        yield AudioSegment(0, held)
    while start and len(held) >= _SMOOTHING * hop:
        end = hop * (_first_sentence_end(_levels(held, hop), fragment) or len(held))
        yield from _unless_flat(AudioSegment(start, held[:end]), hop)
        start, held = start + end, held[end:]


def _levels(samples: np.ndarray, hop: int) -> np.ndarray:
    """Each frame's loudness in decibels, without any offset, and smoothed."""
    power = samples[: len(samples) // hop * hop].reshape(-1, hop).var(axis=1)
    padded = np.pad(power, _SMOOTHING // 2, mode="edge")
    return 10 * np.log10(np.convolve(padded, np.ones(_SMOOTHING) / _SMOOTHING, "valid") + 1e-10)


def _unless_flat(piece: AudioSegment, hop: int) -> Iterator[AudioSegment]:
    """Steady noise holds no speech, though a model that normalises its level may hear some."""
    if np.ptp(_levels(piece.samples, hop)) >= _FLAT:
        yield piece


def _pauses(levels: np.ndarray) -> list[list[int]]:
    """Return the (start, end) of each run of frames that are near the noise or far below speech.

    The first finds long pauses, and the second those of a noisy stretch among quieter ones.
    """
    noise, speech = np.percentile(levels, [10, 99])
    noise = max(noise, speech - _DEEPEST_NOISE)  # or digital silence would hide all other pauses
    is_quiet = levels < noise + min(_ABOVE_NOISE, (speech - noise) / 2)
    peaks = sliding_window_view(np.pad(levels, _NEARBY, mode="edge"), _NEARBY + 1).max(axis=1)
    is_quiet |= levels < np.minimum(peaks[:-_NEARBY], peaks[_NEARBY:]) - _BELOW_SPEECH
    return np.flatnonzero(np.diff(is_quiet, prepend=False, append=False)).reshape(-1, 2).tolist()


def _first_sentence_end(levels: np.ndarray, fragment: int) -> int | None:
    for start, end in _pauses(levels):
        if end - start > 2 * _MARGIN:
            return start + _MARGIN if start else end - _MARGIN
        middle = (start + end) // 2
        is_long = end - start >= _SENTENCE_PAUSE and middle >= fragment
        is_turn = end - start >= _TURN_PAUSE and _sound_changes(levels, middle)
        if start > 0 and end < len(levels) and (is_long or is_turn):
            return middle
    return None


def _sound_changes(levels: np.ndarray, place: int) -> bool:
    """Whether another voice or room follows, which a model should not normalise with this one."""
    if not _NEARBY <= place <= len(levels) - _NEARBY:
        return False
    sides = np.split(levels[place - _NEARBY : place + _NEARBY], 2)
    before, after = np.percentile(sides, [2, 98], axis=1).T
    return bool(np.abs(before - after).sum() > _CHANGE)


def _least_harmful_cut(levels: np.ndarray) -> int:
    """In the longest pause, or else at the quietest moment."""
    earliest = len(levels) // 4
    if later := [pause for pause in _pauses(levels) if pause[0] >= earliest]:
        return sum(max(later, key=lambda pause: pause[1] - pause[0])) // 2
    return earliest + int(levels[earliest:].argmin())
