"""Reading the segments of one recording, at the cost of those segments and not of the whole."""

import io
import tempfile
from bisect import bisect_right
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from fractions import Fraction
from itertools import takewhile

import numpy as np

from asrkit.audio import reading
from asrkit.audio.decoders import Decoder
from asrkit.audio.waveforms import Downmix, between, require_usable, resample_blocks
from asrkit.errors import UserError
from asrkit.formats.segments import Segment
from asrkit.formats.wav_entries import without_speed

_MAX_SKIP = 20  # seconds that are decoded and passed over, rather than sought past
_MAX_HELD_BYTES = 2**24
_RESAMPLER_MARGIN = 0.25  # seconds


class Recording:
    """An open entry of wav.scp, whose `segments` may be read in any order, each once.

    It is decoded forwards, a block at a time, and seeks only to a segment that is behind or far
    ahead. Audio that cannot seek is decoded once, and what is wanted later is set aside.
    `channel` is for the segments that name none themselves.
    """

    def __init__(self, entry: str, segments: Collection[Segment], channel: int | None) -> None:
        entry, speed = without_speed(entry)
        with ExitStack() as files:
            self._decoder = files.enter_context(reading.open_entry(entry))
            self.rate, self._speed, self._channel = self._decoder.rate, speed, channel
            require_usable(self.rate * speed)
            self._files = files.pop_all()
        self._entry, self._aside = entry, _SetAside(self._files)
        self._unread = sorted(map(self._span, segments))
        self._failure: UserError | None = None
        self._blocks: Iterator[np.ndarray] | None = None
        self._position, self._block = 0, np.zeros((0, 1), np.float32)  # the last that was decoded

    @property
    def missing(self) -> float:
        return self._decoder.missing

    def close(self) -> None:
        self._files.close()

    def blocks(self, segment: Segment) -> Iterator[np.ndarray]:
        """Yield a segment's mono samples, at the recording's own rate."""
        channels = self._decoder.channels
        mix = Downmix(segment.channel_among(channels, self._channel), channels)
        start, stop = span = self._span(segment)
        if not self._decoder.can_seek:
            self._unread.remove(span)
        position = start
        while position < stop and (found := self._block_at(position)):
            first, block = found
            yield mix(block)[position - first : int(min(stop - first, len(block)))]
            position = first + len(block)
        if position < stop:
            reading.require_within(segment, self._seconds())

    def _span(self, segment: Segment) -> tuple[int, float]:
        end = np.inf if segment.end is None else round(segment.end * self.rate)
        return round(segment.start * self.rate), end

    def _seconds(self) -> float:
        """The recording's length, once its end has been met."""
        if self._decoder.can_seek and not len(self._block):  # a seek went past it
            return reading.measure(self._entry).seconds / self._speed
        return (self._position + len(self._block)) / self.rate

    def _block_at(self, position: int) -> tuple[int, np.ndarray] | None:
        """Return the block that holds this frame, after its own position. None past the end."""
        ahead = (position - self._position - len(self._block)) / self.rate
        if self._decoder.can_seek and (
            position < self._position or ahead > _MAX_SKIP or self._failure
        ):
            self._blocks, self._failure = self._decode(position), None
            self._position, self._block = position, self._block[:0]
        elif position < self._position:
            return self._aside.block_at(position)
        while position >= self._position + len(self._block):
            if not self._advance():
                return None
        return self._position, self._block

    def _advance(self) -> bool:
        if self._failure:
            raise self._failure
        try:
            self._blocks = self._blocks or self._decode(0)
            block = next(self._blocks, None)
        except UserError as error:
            self._failure = error.at(self._entry)
            raise self._failure from None
        if block is None:
            return False
        first, past = self._position, self._position + len(self._block)
        begun = takewhile(lambda span: span[0] < past, self._unread)
        if not self._decoder.can_seek and any(first < stop for _, stop in begun):
            self._aside.add(first, self._block)
        self._position, self._block = past, block
        return True

    def _decode(self, start: int) -> Iterator[np.ndarray]:
        return blocks_at_speed(self._decoder, self._speed, start)


def blocks_at_speed(decoder: Decoder, speed: float, start: int = 0) -> Iterator[np.ndarray]:
    """Yield the audio played `speed` times as fast, from the frame `start` of the result."""
    # The resampler begins a little early, at a frame that falls on one of the source's.
    ratio, early = Fraction(speed).limit_denominator(1000), _RESAMPLER_MARGIN * (speed != 1)
    steps = max(start - round(early * decoder.rate), 0) // ratio.denominator
    source = decoder.blocks(steps * ratio.numerator)
    blocks = resample_blocks(source, decoder.rate * speed, decoder.rate, decoder.channels)
    yield from between(blocks, start - steps * ratio.denominator, None)


class _SetAside:
    """Blocks by their positions, which rise. All but the first few wait in a temporary file."""

    def __init__(self, files: ExitStack) -> None:
        self._file = files.enter_context(tempfile.SpooledTemporaryFile(_MAX_HELD_BYTES))  # noqa: SIM115
        self._places: list[tuple[int, int, tuple[int, ...]]] = []  # position, offset and shape

    def add(self, position: int, block: np.ndarray) -> None:
        self._places.append((position, self._file.seek(0, io.SEEK_END), block.shape))
        self._file.write(block.tobytes())

    def block_at(self, position: int) -> tuple[int, np.ndarray]:
        index = bisect_right(self._places, position, key=lambda place: place[0]) - 1
        first, offset, (frames, channels) = self._places[index]
        assert first <= position < first + frames, "a segment was read twice, or not announced"
        self._file.seek(offset)
        samples = np.frombuffer(bytearray(self._file.read(4 * frames * channels)), np.float32)
        return first, samples.reshape(frames, channels)
