"""Cutting a recording into pieces that a model can take, while holding only a little of it."""

import logging
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from asrkit.errors import some
from asrkit.features.activity import FRAME_SECONDS, SECOND, Activity, holds_speech, is_spoken, runs
from asrkit.features.cuts import choose_cuts, most_frames

logger = logging.getLogger(__name__)
_MARGIN = SECOND // 3  # frames of a long pause that stay with the speech on either side
_WORTH_TELLING = 1.5  # seconds: more than a click or a breath


class AudioSegment(NamedTuple):
    start: int  # in samples
    samples: np.ndarray


def cut_recording(
    blocks: Iterable[np.ndarray], sample_rate: int, longest: float
) -> Iterator[AudioSegment]:
    """Yield pieces of at most `longest` seconds, without the long pauses.

    A recording that is no longer is not cut, and loses only silence or steady noise at its ends.
    """
    blocks, held = iter(blocks), _Held(sample_rate)
    for block in blocks:
        held.add(block)
        if len(held.samples) > longest * sample_rate:
            yield from _pieces(held, blocks, longest)
            return
    held.finish()
    frames = len(held.activity)
    spans = _stretches(held.activity.sounds(), SECOND) if frames >= SECOND else [(0, frames)]
    if spans and (whole := held.segment(spans[0][0], spans[-1][1])):
        yield whole


def _pieces(held: "_Held", blocks: Iterator[np.ndarray], longest: float) -> Iterator[AudioSegment]:
    activity, passed_over = held.activity, []
    for start, end in _final_spans(held, blocks, longest):
        if not (piece := held.segment(start, end)):
            continue
        is_doubted = activity.has_heard_speech and not is_spoken(activity.probabilities[start:end])
        if not is_doubted or holds_speech(piece.samples, held.sample_rate):
            yield piece
        elif len(piece.samples) >= _WORTH_TELLING * held.sample_rate:
            times = np.array([piece.start, piece.start + len(piece.samples)]) / held.sample_rate
            passed_over.append("{:.0f} to {:.0f} s".format(*times))
    if passed_over:
        logger.warning("passed over sounds in which no speech was detected: %s", some(passed_over))


def _final_spans(
    held: "_Held", blocks: Iterator[np.ndarray], longest: float
) -> Iterator[tuple[int, int]]:
    """Read on, and yield each span of held frames once what follows can no longer change it."""
    look_ahead = most_frames(longest) + _long_pause(longest) + SECOND
    for block in blocks:
        held.add(block)
        if len(held.activity) >= 3 * look_ahead:
            done = len(held.activity) - look_ahead
            for start, end in _spans(held.activity, longest):
                if end > done:
                    done = min(start, done)
                    break
                yield start, end
            held.drop(done)
    held.finish()
    yield from _spans(held.activity, longest)


def _spans(activity: Activity, longest: float) -> Iterator[tuple[int, int]]:
    speech, spectra = activity.speech(), activity.spectra
    for start, end in _stretches(activity.sounds(), _long_pause(longest)):
        cuts = choose_cuts(speech[start:end], spectra[start:end], longest)
        yield from pairwise(start + cut for cut in cuts)


def _long_pause(longest: float) -> int:
    """In frames. A model that takes long pieces gains by hearing what lies beyond a hesitation."""
    return round(SECOND * min(max(1, longest / 20), 2))


def _stretches(is_active: np.ndarray, long_pause: int) -> list[tuple[int, int]]:
    """What lies between the long pauses."""
    kept = np.ones(len(is_active), bool)
    for start, end in runs(~is_active):
        if end - start >= long_pause:
            kept[start and start + _MARGIN : end - _MARGIN if end < len(kept) else end] = False
    return [(start, end) for start, end in runs(kept)]


class _Held:
    """The part of a recording that has been read and not yet given out."""

    def __init__(self, sample_rate: int) -> None:
        self.samples = np.zeros(0, np.float32)
        self.activity = Activity(sample_rate)
        self.sample_rate = sample_rate
        self._first_frame = 0

    def add(self, block: np.ndarray) -> None:
        block = np.ascontiguousarray(block, np.float32)
        self.samples = np.concatenate([self.samples, block])
        self.activity.feed(block)

    def finish(self) -> None:
        self.activity.feed(np.zeros(0, np.float32), last=True)

    def drop(self, frames: int) -> None:
        self.samples = self.samples[self._sample(frames) - self._sample(0) :]
        self.activity.drop(frames)
        self._first_frame += frames

    def segment(self, start: int, end: int) -> AudioSegment | None:
        """These frames, unless they are digital silence, and without any long one at their ends."""
        offset = self._sample(0)
        first = self._sample(start) - offset
        last = self._sample(end) - offset if end < len(self.activity) else len(self.samples)
        if last <= first or not np.ptp(self.samples[first:last]):
            return None
        sounding, reach = first + np.flatnonzero(self.samples[first:last]), self.sample_rate // 2
        if sounding[0] >= reach and not self.samples[sounding[0] - reach : sounding[0]].any():
            first = int(sounding[0])
        if len(after := self.samples[sounding[-1] + 1 :][:reach]) == reach and not after.any():
            last = int(sounding[-1]) + 1
        return AudioSegment(offset + first, self.samples[first:last])

    def _sample(self, frame: int) -> int:
        return round((self._first_frame + frame) * FRAME_SECONDS * self.sample_rate)
