"""Cutting a recording into chunks that a model can take, while holding only a little of it."""

import logging
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from asrkit.errors import some
from asrkit.features.activity import FRAME_SECONDS, SECOND, Activity, holds_speech, is_spoken, runs
from asrkit.features.cuts import choose_cuts, max_frames

logger = logging.getLogger(__name__)
# Frames of a long pause that stay with the speech: in a long recording, and at a short one's ends
_MARGIN, _END_MARGIN = SECOND // 3, SECOND // 10


class Chunk(NamedTuple):
    """A part of a recording that a model takes whole."""

    start: int  # in samples
    samples: np.ndarray


def cut_recording(
    blocks: Iterable[np.ndarray],
    sample_rate: int,
    longest: float,
    *,
    trim: bool = True,
    speech_only: bool = False,
    name: str = "",
) -> Iterator[Chunk]:
    """Yield chunks of at most `longest` seconds, without the long pauses.

    A recording that is no longer is not cut, and with `trim` loses silence or steady noise at its
    ends. Sounds in which no speech is detected are kept in doubt, unless `speech_only`.
    Warnings start with the recording's `name`.
    """
    blocks, beginning = iter(blocks), np.zeros(0, np.float32)
    prefix = f"{name}: " if name else ""
    for block in blocks:
        beginning = np.concatenate([beginning, block], dtype=np.float32)
        if len(beginning) > longest * sample_rate:
            every_block = chain([beginning], blocks)
            yield from _chunks(every_block, sample_rate, longest, speech_only, prefix)
            return
    if trimmed := _trimmed(beginning, sample_rate, speech_only, prefix):
        yield trimmed if trim else Chunk(0, beginning)


def joined(chunks: Iterable[Chunk], max_samples: int) -> Iterator[Chunk]:
    """Merge neighbouring chunks as far as they fit, with silence for the pauses between."""
    held = None
    for chunk in chunks:
        if held and (offset := chunk.start - held.start) + len(chunk.samples) <= max_samples:
            before = np.pad(held.samples, (0, offset - len(held.samples)))
            held = Chunk(held.start, np.concatenate([before, chunk.samples]))
            continue
        if held:
            yield held
        held = chunk
    if held:
        yield held


def _trimmed(samples: np.ndarray, sample_rate: int, speech_only: bool, prefix: str) -> Chunk | None:
    """Digital silence goes first, so that a clip gives the same with it as without."""
    first, last = _inside_digital_silence(samples, 0, len(samples), sample_rate)
    # The detector can only keep more than the levels do, so it is spared where they keep all.
    for detects in (True,) if speech_only else (False, True):
        held = _Held(sample_rate, detects)
        held.add(samples[first:last])
        held.finish()
        spans = [whole := (0, len(held.activity))]
        if len(held.activity) >= SECOND:
            spans = _stretches(held.activity.sounds(), SECOND, _END_MARGIN)
        span = (spans[0][0], spans[-1][1]) if spans else None
        if span == whole:
            break
    kept = held.segment(*span) if span else None
    if not kept:
        return None
    is_doubted = speech_only and not is_spoken(held.activity.probabilities)
    if is_doubted and not holds_speech(kept.samples, sample_rate):
        logger.warning("%spassed over a sound in which no speech was detected", prefix)
        return None
    return Chunk(first + kept.start, kept.samples)


def _chunks(
    blocks: Iterator[np.ndarray], rate: int, longest: float, speech_only: bool, prefix: str
) -> Iterator[Chunk]:
    held = _Held(rate)
    activity, passed_over = held.activity, []
    for start, end in _final_spans(held, blocks, longest):
        if not (chunk := held.segment(start, end)):
            continue
        is_strict = speech_only or activity.has_detected_speech
        is_doubted = is_strict and not is_spoken(activity.probabilities[start:end])
        if not is_doubted or holds_speech(chunk.samples, rate):
            yield chunk
        else:
            times = np.array([chunk.start, chunk.start + len(chunk.samples)]) / rate
            passed_over.append("{:.1f} to {:.1f} s".format(*times))
    if passed_over:
        said = "%spassed over sounds in which no speech was detected: %s"
        logger.warning(said, prefix, some(passed_over))


def _final_spans(
    held: "_Held", blocks: Iterator[np.ndarray], longest: float
) -> Iterator[tuple[int, int]]:
    """Read on, and yield each span of held frames once what follows can no longer change it."""
    look_ahead = max_frames(longest) + _long_pause(longest) + SECOND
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
    for start, end in _stretches(activity.sounds(), _long_pause(longest), _MARGIN):
        cuts = choose_cuts(speech[start:end], spectra[start:end], longest)
        yield from pairwise(start + cut for cut in cuts)


def _long_pause(longest: float) -> int:
    """In frames. A model that takes long chunks gains by hearing what lies beyond a hesitation."""
    return round(SECOND * min(max(1, longest / 20), 2))


def _stretches(is_active: np.ndarray, long_pause: int, margin: int) -> list[tuple[int, int]]:
    """What lies between the long pauses."""
    kept = np.ones(len(is_active), bool)
    for start, end in runs(~is_active):
        if end - start >= long_pause:
            kept[start and start + margin : end - margin if end < len(kept) else end] = False
    return [(start, end) for start, end in runs(kept)]


def _inside_digital_silence(
    samples: np.ndarray, first: int, last: int, sample_rate: int
) -> tuple[int, int]:
    """Move each end of this span out of any run of zeros that lasts half a second or more."""
    if not len(sounding := first + np.flatnonzero(samples[first:last])):
        return first, first
    start, end, reach = int(sounding[0]), int(sounding[-1]) + 1, sample_rate // 2
    if start >= reach and not samples[start - reach : start].any():
        first = start
    if end + reach <= len(samples) and not samples[end : end + reach].any():
        last = end
    return first, last


class _Held:
    """The part of a recording that has been read and not yet given out."""

    def __init__(self, sample_rate: int, detects: bool = True) -> None:
        self.samples = np.zeros(0, np.float32)
        self.activity = Activity(sample_rate, detects)
        self._sample_rate = sample_rate
        self._first_frame = self._first_sample = 0

    def add(self, block: np.ndarray) -> None:
        block = np.ascontiguousarray(block, np.float32)
        self.samples = np.concatenate([self.samples, block])
        self.activity.feed(block)

    def finish(self) -> None:
        self.activity.feed(np.zeros(0, np.float32), last=True)

    def drop(self, frames: int) -> None:
        # A little more stays, to show whether what follows starts within digital silence.
        first = max(self._sample(frames) - self._sample_rate // 2, self._first_sample)
        self.samples, self._first_sample = self.samples[first - self._first_sample :], first
        self.activity.drop(frames)
        self._first_frame += frames

    def segment(self, start: int, end: int) -> Chunk | None:
        """These frames, unless they are digital silence."""
        offset = self._first_sample
        first = self._sample(start) - offset
        last = self._sample(end) - offset if end < len(self.activity) else len(self.samples)
        first, last = _inside_digital_silence(self.samples, first, last, self._sample_rate)
        if last <= first or not np.ptp(self.samples[first:last]):
            return None
        return Chunk(offset + first, self.samples[first:last])

    def _sample(self, frame: int) -> int:
        return round((self._first_frame + frame) * FRAME_SECONDS * self._sample_rate)
