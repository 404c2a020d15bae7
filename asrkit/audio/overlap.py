"""Finding utterances that share speech: the same audio, at the same time, in the same channel."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from asrkit.audio.identity import origins_of
from asrkit.formats.datadir import DataDir

MAX_SHARED_SECONDS = 0.2  # neighbours may share their padding, but not a word
_TIME_ROUNDING = 0.025  # seconds by which a copy's times may differ: Kaldi writes hundredths


class Span(NamedTuple):
    """Where an utterance lies, in seconds of its audio before any change of speed."""

    start: float
    end: float
    audio: Hashable
    channel: int | None  # None has them all

    def overlaps(self, other: "Span") -> bool:
        """Whether they share over MAX_SHARED_SECONDS, or over half of the shorter."""
        shared = min(self.end, other.end) - max(self.start, other.start)
        shorter = min(self.end - self.start, other.end - other.start)
        return round(shared, 6) > min(MAX_SHARED_SECONDS, shorter / 2)


Spans = Mapping[str, Span]


def locate(sought: Sequence[DataDir], others: Sequence[DataDir] = ()) -> list[Spans]:
    """Return the spans of each set's utterances, in that order.

    Of the `others`, only those are given whose audio is also in a set that is `sought`.
    """
    origins = origins_of(
        (entry for data in others for entry in _entries(data).values()),
        {entry for data in sought for entry in _entries(data).values()},
    )

    def spans_of(data: DataDir) -> Iterator[tuple[str, Span]]:
        known = {name: origins[entry] for name, entry in _entries(data).items() if entry in origins}
        if known and "wav.scp" not in data.tables:
            data = DataDir({"utt2spk": data.speakers})  # each matrix is a whole utterance
        for name, segment in data.segments.items() if known else ():
            if origin := known.get(segment.recording):
                audio, speed, channel = origin
                if channel is None:
                    channel = segment.side if segment.channel is None else segment.channel
                end = segment.end or math.inf
                yield name, Span(segment.start * speed, end * speed, audio, channel)

    return [dict(spans_of(data)) for data in (*sought, *others)]


def _entries(data: DataDir) -> Mapping[str, str]:
    return data.recordings or data.tables.get("feats.scp", {})


def overlapping(spans: Spans, held_out: Spans) -> dict[str, str]:
    """Map each utterance that shares speech with `held_out` to one that it shares it with."""
    names: dict[Hashable, dict[int | None, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name, span in held_out.items():
        names[span.audio][span.channel].append(name)
    timelines = {
        audio: {channel: _Timeline(own, held_out) for channel, own in channels.items()}
        for audio, channels in names.items()
    }
    return {
        name: other
        for name, span in spans.items()
        for channel, timeline in timelines.get(span.audio, {}).items()
        if channel == span.channel or None in (channel, span.channel)
        if (other := timeline.find(span))
    }


class _Timeline:
    """The utterances in one channel of one recording, of which there may be very many."""

    def __init__(self, names: Iterable[str], spans: Spans) -> None:
        self._spans = spans
        self._names = sorted(names, key=lambda name: spans[name].start)
        self._starts = [spans[name].start for name in self._names]
        self._last_to_end = list(accumulate(self._names, self._later))

    def _later(self, name: str, other: str) -> str:
        return name if self._spans[name].end > self._spans[other].end else other

    def find(self, span: Span) -> str | None:
        place = bisect_right(self._starts, span.start)
        if place and span.overlaps(self._spans[earlier := self._last_to_end[place - 1]]):
            return earlier
        while place < len(self._starts) and self._starts[place] < span.end:
            if span.overlaps(self._spans[later := self._names[place]]):
                return later
            place += 1
        return None


def copies_among(spans: Spans) -> Iterator[tuple[str, str]]:
    """Yield pairs of utterances with the same audio and times, enough to link all such copies."""
    by_audio = defaultdict(list)
    for name, span in spans.items():
        by_audio[span.audio, span.channel].append((span.start, span.end, name))
    for own in by_audio.values():
        for (start, end, name), (next_start, next_end, other) in pairwise(sorted(own)):
            ends_alike = math.inf in (end, next_end) or abs(next_end - end) < _TIME_ROUNDING
            if next_start - start < _TIME_ROUNDING and ends_alike:
                yield name, other
