"""Choosing the pauses at which a stretch of speech is cut.

A model does best on chunks like those it was trained on: whole sentences, each of one voice in one
room. So the cuts are those of least total cost, where a short pause costs more than a long one, and
a chunk costs by its length and by how much its spectrum varies.
"""

import numpy as np

from asrkit.features.activity import FRAME_SECONDS, LIKELY, SECOND, SURE, around, runs, smoothed

_MAX_CHUNK_SECONDS = 25  # seconds, whatever the model takes: longer ones cost memory
_QUIET = 12  # dB above a pause's lowest level
_CLOSURE = 0.06  # seconds: a shorter pause may be a plosive's

# Costs
_LENGTH = 15  # times the cube of a chunk's length, as a share of the model's longest
_CUT = 0.125
_SHORT_PAUSE = 0.0003  # divided by the square of the pause's seconds
_IN_A_WORD, _NO_PAUSE = 20, 100  # so high that only the limit on length forces such a cut
_SCATTER = 0.04  # for each second that lies one deviation from its chunk's mean
_PRIOR = 10  # frames at the whole stretch's mean, which steady that of a short chunk


def choose_cuts(speech: np.ndarray, spectra: np.ndarray, longest: float) -> list[int]:
    """Return the edges, in frames, of chunks of at most `longest` seconds."""
    limit = max_frames(longest)
    levels = smoothed(spectra.mean(axis=1), 2)  # at the start of each frame
    pausing = (1 - speech) * _quietness(levels)
    costs = _last_resorts(levels + _QUIET * speech, limit) | _pauses(pausing, levels)
    costs |= {0: 0.0, len(speech): 0.0}
    places, scatter = np.array(sorted(costs)), _Scatter(pausing < LIKELY, spectra)
    weight = _LENGTH / longest  # a model of long utterances minds their length less
    least, previous = np.zeros(len(places)), np.zeros(len(places), int)
    for index, end in enumerate(places[1:], 1):
        first = int(np.searchsorted(places, end - limit))
        starts = places[first:index]
        lengths = (end - starts) * FRAME_SECONDS / longest
        totals = least[first:index] + weight * lengths**3 + _SCATTER * scatter(starts, end)
        least[index], previous[index] = totals.min() + costs[end], first + totals.argmin()
    chosen = [len(places) - 1]
    while chosen[-1]:
        chosen.append(previous[chosen[-1]])
    return places[chosen[::-1]].tolist()


def max_frames(longest: float) -> int:
    """Return a chunk's limit in frames, less one for the samples after the last frame."""
    return int(min(longest, _MAX_CHUNK_SECONDS) / FRAME_SECONDS) - 1


def _pauses(pausing: np.ndarray, levels: np.ndarray) -> dict[int, float]:
    """The place and the cost of a cut in each pause."""
    costs = {}
    for start, end in runs(pausing > 1 - SURE):
        if start > 0 and end < len(pausing):
            place = start + _middle_of_quietest(levels[start : end + 1])
            seconds = float(pausing[start:end].sum()) * FRAME_SECONDS
            costs[place] = _CUT + _SHORT_PAUSE / seconds**2 + _IN_A_WORD * (seconds < _CLOSURE)
    return costs


def _last_resorts(harms: np.ndarray, limit: int) -> dict[int, float]:
    """Find the best place to cut in each second, for sound that goes on without a pause."""
    step = min(SECOND, limit // 2)
    places = (n + int(harms[n : n + step].argmin()) for n in range(0, len(harms), step))
    return {place: _NO_PAUSE + float(harms[place]) for place in places}


def _quietness(levels: np.ndarray) -> np.ndarray:
    """1 in the lowest quarter of the levels nearby, and 0 in their upper half.

    What is loud is no pause, even where the detector has lost a voice.
    """
    nearby = around(levels, 2 * SECOND + 1)
    depth = (nearby.max(axis=1) - levels + 1) / (np.ptp(nearby, axis=1) + 1)
    return np.asarray(np.interp(depth, [0.5, 0.75], [0, 1]))


def _middle_of_quietest(levels: np.ndarray) -> int:
    """Find the middle of a pause's quietest run, since the detector can miss a word's edge."""
    start, end = max(runs(levels <= levels.min() + _QUIET), key=lambda run: run[1] - run[0])
    return (start + end - 1) // 2


class _Scatter:
    """How far a span's spectra lie from their mean: those of speech, and apart those of pauses.

    The first tell of the voice and the second of the room.
    """

    def __init__(self, is_speech: np.ndarray, spectra: np.ndarray) -> None:
        self._sums = []
        for mask in is_speech, ~is_speech:
            whitened = np.zeros((len(spectra) + 1, spectra.shape[1]))
            if mask.sum() > 1:
                whitened[1:][mask] = _whitened(spectra[mask])
            self._sums.append((np.cumsum([0, *mask]), whitened.cumsum(axis=0)))

    def __call__(self, starts: np.ndarray, end: int) -> np.ndarray:
        """Return each span's scatter, less the sum of squares, which no choice of cuts changes."""
        explained = sum(
            ((sums[end] - sums[starts]) ** 2).sum(axis=1) / (counts[end] - counts[starts] + _PRIOR)
            for counts, sums in self._sums
        )
        return np.asarray(-explained * FRAME_SECONDS)


def _whitened(spectra: np.ndarray) -> np.ndarray:
    variances, axes = np.linalg.eigh(np.cov(spectra.T))
    return np.asarray((spectra - spectra.mean(axis=0)) @ axes / np.sqrt(variances + 1))
