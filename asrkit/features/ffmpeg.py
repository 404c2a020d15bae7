"""The sound of compressed audio and of video, through PyAV's FFmpeg."""

import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, groupby
from typing import Any

import av
import numpy as np

from asrkit.errors import UserError
from asrkit.features import waveforms

# Formats whose timestamps are true, so that they can be sought by and a gap in them is silence
_TIMED = {"mov", "matroska", "mp3"}
# Formats that are bare runs of frames, between which players pass over tags and other bytes
_RESYNCHRONISING = {"mp3", "aac", "ac3", "eac3", "mpeg", "mpegts"}
_SHORTEST_GAP, _LONGEST_GAP = 0.1, 3600  # seconds. Less is the jitter of a recorder's clock
_PRE_ROLL = 1.0  # seconds that a decoder takes to settle after a seek, with a wide margin
_COARSEST_TIMESTAMP = 0.003  # seconds; Matroska rounds both the times and the codec's delay
_CURE = "Copy it again, convert it to WAV or FLAC, or leave it out."


class Ffmpeg:
    """A decoder of the file's main audio stream. Its time 0 is that of the picture, if any."""

    def __init__(self, file: Any) -> None:
        file.seek(0)
        with _named("is not whole audio of a known format"):
            # With no protocol allowed, a playlist cannot have other files or addresses opened.
            self._container: Any = av.open(
                file, "r", options={"protocol_whitelist": "none"}, metadata_errors="ignore"
            )
        try:
            self._start()
        except UserError:
            self.close()
            raise

    def _start(self) -> None:
        if not self._container.streams.audio:
            raise UserError("has no audio track")
        self._stream: Any = self._container.streams.best("audio")
        if self._stream is None or self._stream.codec_context is None:
            cure = "Convert it to WAV or FLAC; for SPHERE, sph2pipe does that."
            raise UserError("its audio is in a coding that FFmpeg does not decode", cure=cure)
        self._format = self._container.format.name.split(",")[0]
        # Only a decoded frame tells the true sample rate and channels.
        self._frames = self._decode()
        self._first: Any = next(self._frames, None)
        if self._first is None:
            raise UserError("holds no audio that can be decoded", cure=_CURE)
        self.rate: int = self._first.sample_rate
        self.channels: int = self._first.layout.nb_channels
        pictures = [each for each in self._container.streams.video if each.start_time is not None]
        starts = [
            float(each.start_time * each.time_base) for each in pictures if not _is_cover(each)
        ]
        self._origin: float = min([self._first.time or 0.0, *starts])
        self.can_seek = self._format in _TIMED
        waveforms.require_usable(self.rate, self.channels)

    def blocks(self, start: int = 0, stop: int | None = None) -> Iterator[np.ndarray]:
        frames: Iterator[Any] = chain([self._first], self._frames)
        position = 0
        if self.can_seek and start > 2 * _PRE_ROLL * self.rate:
            frames, position = self._seek(start)
        pieces = _gathered(self._with_gaps(frames, position / self.rate))
        blocks = waveforms.conformed(pieces, self.rate, self.channels)
        return waveforms.between(blocks, start - position, stop and stop - position)

    def count(self) -> int:
        if self._format != "mp3":
            return sum(map(len, self.blocks()))
        # Corpora come as millions of MP3s, whose frames are quicker to count than to decode.
        seconds, skipped = 0.0, 0
        with _named("is damaged"):
            self._container.seek(0, stream=self._stream)
            for packet in self._container.demux(self._stream):
                seconds += packet.duration or 0
                if packet.has_sidedata("skip_samples"):
                    skipped += sum(struct.unpack_from("<II", packet.get_sidedata("skip_samples")))
        return round(seconds * self._stream.time_base * self.rate) - skipped

    def close(self) -> None:
        self._container.close()

    def _decode(self) -> Iterator[Any]:
        decoded, lost = 0, 0
        with _named("is damaged"):
            for packet in self._container.demux(self._stream):
                try:
                    frames = packet.decode()
                except av.InvalidDataError:
                    lost += 1
                    if self._format not in _RESYNCHRONISING or lost > 10 + decoded / 20:
                        raise
                else:
                    decoded += len(frames)
                    yield from frames

    def _seek(self, start: int) -> tuple[Iterator[Any], int]:
        """The frames from a little before `start`, and the position of the first."""
        time = self._origin + start / self.rate - _PRE_ROLL
        with _named("is damaged"):
            self._container.seek(int(time / self._stream.time_base), stream=self._stream)
        frames = self._decode()
        next(frames, None)  # a decoder may take it for the start of the stream, and trim it
        if (frame := next(frames, None)) is None:
            return frames, start
        position = round((frame.time - self._origin) * self.rate)
        if self._stream.time_base * self.rate > 1 and self._first.time == self._origin:
            # Such timestamps are too coarse to name a sample, but frames are of one length.
            frames_before = round((position - self._first.samples) / frame.samples)
            counted = self._first.samples + frames_before * frame.samples
            if abs(counted - position) < _COARSEST_TIMESTAMP * self.rate:
                position = counted
        return chain([frame], frames), min(position, start)

    def _with_gaps(self, frames: Iterable[Any], time: float) -> Iterator[tuple[np.ndarray, int]]:
        """Each frame's samples and rate, with silence where a recorder was muted or began late."""
        for frame in frames:
            samples, rate = _samples_of(frame), frame.sample_rate
            is_timed = self.can_seek and frame.pts is not None
            gap = frame.time - self._origin - time if is_timed else 0
            if gap > _LONGEST_GAP:
                cause = f"its timestamps jump by {gap:.0f} s, and the limit is {_LONGEST_GAP}"
                raise UserError(cause, cure=_CURE)
            if gap > _SHORTEST_GAP:
                for left in range(round(gap * rate), 0, -len(samples)):
                    yield np.zeros_like(samples[:left]), rate
                time += gap
            yield samples, rate
            time += len(samples) / rate
        if self._format == "nistsphere" and self._stream.duration:  # no size in bytes to check
            stated = float(self._stream.duration * self._stream.time_base)
            if time < stated - 0.001:
                raise UserError(f"is cut short: {time:.2f} of {stated:.2f} s")


def _is_cover(stream: Any) -> bool:
    return bool(stream.disposition & av.stream.Disposition.attached_pic)


def _samples_of(frame: Any) -> np.ndarray:
    """As (frames, channels), between -1 and 1."""
    samples = frame.to_ndarray()
    samples = samples.T if frame.format.is_planar else samples.reshape(frame.samples, -1)
    if samples.dtype.kind == "f":
        return samples
    scaled = samples.astype(np.float32) * np.float32(2.0 ** (1 - frame.format.bits))
    return scaled - 1 if samples.dtype.kind == "u" else scaled


def _gathered(pieces: Iterable[tuple[np.ndarray, int]]) -> Iterator[tuple[np.ndarray, int]]:
    """Join frames of a few milliseconds into blocks of about a second."""
    for (rate, channels), run in groupby(pieces, key=lambda each: (each[1], each[0].shape[1])):
        waveforms.require_usable(rate, channels)
        held, count = [], 0
        for samples, _ in run:
            held.append(samples)
            count += len(samples)
            if count >= min(rate, waveforms.block_frames(channels)):
                yield _block(held), rate
                held, count = [], 0
        if count:
            yield _block(held), rate


def _block(pieces: list[np.ndarray]) -> np.ndarray:
    waveforms.require_sane(block := np.concatenate(pieces))
    return np.ascontiguousarray(block, np.float32)


@contextmanager
def _named(cause: str) -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        raise UserError(f"{cause} ({error.strerror})", cure=_CURE) from None
