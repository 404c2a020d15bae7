"""Blocks of samples, as (frames, channels): their limits, their sample rate and their channels."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from numbers import Integral, Real
from pathlib import Path

import numpy as np
import soxr

from asrkit.audio.tracks import TrackChoice
from asrkit.config import Settings, option, sources
from asrkit.config.limits import MAX_SAMPLE_RATE
from asrkit.errors import UserError

MIN_SAMPLE_RATE, MAX_CHANNELS = 1000, 256
_MAX_PEAK = 2**16  # times full scale. Some programs write floats on the scale of 16-bit integers
_BLOCK_FRAMES = 2**17
# The power of the channels' mean, over what it would be if they were unrelated
_CANCELLED = 0.25
_MIN_FRAMES_TO_JUDGE = 1024


@dataclass(frozen=True)
class ChannelOptions:
    """Channels and tracks"""

    channel: int = option(
        -1,
        "The channel of the audio to take, from 0, where the data names none; -1 averages all.",
        at_least=-1,
        at_most=MAX_CHANNELS - 1,
    )
    audio_track: str | None = option(
        None, "Of a video with several: a language such as en, or a number from 0."
    )

    @property
    def chosen(self) -> int | None:
        return None if self.channel < 0 else self.channel

    def track(self, language: str | None = None) -> TrackChoice:
        """Return the choice of track: --audio-track, or else the speech's `language`."""
        return TrackChoice(self.audio_track, language)

    @classmethod
    def in_config(cls, path: Path | None) -> "ChannelOptions":
        """Read these options from a file such as Kaldi's conf/fbank.conf."""
        return Settings(sources.from_file(path) if path else ()).get(cls)


def block_frames(channels: int) -> int:
    return 2 * _BLOCK_FRAMES // max(channels, 2)


def require_usable(rate: float, channels: int = 1) -> None:
    if not isinstance(rate, Real):
        raise UserError(f"a sample rate must be a number, not {type(rate).__name__}")
    if not MIN_SAMPLE_RATE <= rate <= MAX_SAMPLE_RATE:
        limits = f"{MIN_SAMPLE_RATE} and {MAX_SAMPLE_RATE}"
        cause = f"its sample rate is {rate:g} Hz, and the limits are {limits}"
        raise UserError(cause, cure="Correct the sample rate, or resample the audio.")
    if not 1 <= channels <= MAX_CHANNELS:
        cause = f"it has {channels} channels, and the limit is {MAX_CHANNELS}"
        raise UserError(cause, cure="Save the channels that you need on their own.")


def require_sane(block: np.ndarray) -> None:
    """Refuse NaN and absurdly loud samples, of which one would spoil a corpus's statistics."""
    peak = np.maximum(block.max(initial=0), -block.min(initial=0))
    if not peak <= _MAX_PEAK:
        cause = f"holds a sample of {peak:g}, where full scale is 1"
        cause = cause if np.isfinite(peak) else "holds samples that are not numbers"
        raise UserError(cause, cure="Repair the file, or leave it out.")


def as_floats(samples: object) -> np.ndarray:
    """Check a mono waveform of (samples,) from a user's program, and return it as float32."""
    if not isinstance(samples, np.ndarray):
        cure = "Convert them with numpy.asarray(samples, dtype), as float32 or int16."
        if isinstance(samples, bytes | bytearray | memoryview):
            cure = "For 16-bit PCM, give numpy.frombuffer(samples, numpy.int16)."
        raise UserError(f"samples must be a NumPy array, not {type(samples).__name__}", cure=cure)
    if samples.dtype.kind == "i" and samples.itemsize in (2, 4):
        samples = samples.astype(np.float32) / 2 ** (8 * samples.itemsize - 1)
    if samples.ndim != 1 or samples.dtype.kind != "f":
        given = f"{samples.dtype} of shape {samples.shape}"
        raise UserError(f"samples must be one row of floats, int16 or int32, not {given}")
    require_sane(samples)
    return samples.astype(np.float32, copy=False)


def require_channel(channel: int | None, channels: int) -> None:
    if not isinstance(channel, Integral | None):
        raise UserError(f"a channel must be a whole number, not {type(channel).__name__}")
    if channel is not None and not 0 <= channel < channels:
        having = f"channels 0 to {channels - 1}" if channels > 1 else "one channel, number 0"
        cure = "Channels count from 0. Choose another, or none for their average."
        raise UserError(f"channel {channel} is asked for, and the audio has {having}", cure=cure)


class Downmix:
    """Takes one channel from each block in turn or, given None, the average of all.

    Where the average would cancel, as when one channel is wired the wrong way round, a loud
    channel stands for it.
    """

    def __init__(self, channel: int | None, channels: int) -> None:
        require_channel(channel, channels)
        self._channel = 0 if channels == 1 else channel
        self._stand_in: int | None = None

    def __call__(self, block: np.ndarray) -> np.ndarray:
        if self._channel is None and len(block) >= _MIN_FRAMES_TO_JUDGE:
            self._stand_in = _stand_in_for_average(block)
        channel = self._stand_in if self._channel is None else self._channel
        return block.mean(axis=1) if channel is None else np.ascontiguousarray(block[:, channel])


def _stand_in_for_average(block: np.ndarray) -> int | None:
    rows = np.ascontiguousarray(block[::7].T)  # as telling as all the frames, and quicker
    powers = rows.var(axis=1)
    if rows.sum(axis=0).var() >= _CANCELLED * powers.sum():
        return None
    return int(np.argmax(powers >= powers.max() / 2))


def resample(samples: np.ndarray, rate: float, new_rate: float) -> np.ndarray:
    if rate == new_rate:
        return samples
    require_usable(rate)
    return soxr.resample(samples, rate, new_rate)


def resample_blocks(
    blocks: Iterable[np.ndarray], rate: float, new_rate: float, channels: int = 1
) -> Iterator[np.ndarray]:
    """Resample a stream of blocks, as `resample` would the whole. None that it yields is empty."""
    if rate == new_rate:
        yield from blocks
        return
    require_usable(rate)
    resampler, block = soxr.ResampleStream(rate, new_rate, channels, dtype="float32"), None
    for block in blocks:
        if len(resampled := resampler.resample_chunk(block)):
            yield resampled
    if block is not None and len(rest := resampler.resample_chunk(block[:0], last=True)):
        yield rest


def conformed(
    blocks: Iterable[tuple[np.ndarray, int]], rate: int, channels: int
) -> Iterator[np.ndarray]:
    """Bring blocks, each with its own rate, to one form. Files that were joined may differ."""

    def spread(block: np.ndarray) -> np.ndarray:
        if block.shape[1] == channels:
            return block
        return np.repeat(Downmix(None, block.shape[1])(block)[:, None], channels, axis=1)

    for own_rate, run in groupby(blocks, key=lambda pair: pair[1]):
        yield from resample_blocks((spread(block) for block, _ in run), own_rate, rate, channels)


def between(blocks: Iterable[np.ndarray], start: int, stop: int | None) -> Iterator[np.ndarray]:
    """Yield the frames from `start` to `stop`, and ask for no block after those."""
    position = 0
    for block in blocks:
        wanted = block[max(start - position, 0) : None if stop is None else stop - position]
        if len(wanted):
            yield wanted
        position += len(block)
        if stop is not None and position >= stop:
            return


def join(blocks: Iterable[np.ndarray]) -> np.ndarray:
    listed = list(blocks) or [np.zeros(0, np.float32)]
    return listed[0] if len(listed) == 1 else np.concatenate(listed)


def in_blocks(waveform: np.ndarray, own_rate: int, rate: int) -> list[np.ndarray]:
    """Resample a whole waveform, and split it into blocks of about a second."""
    samples = resample(waveform, own_rate, rate)
    return np.array_split(samples, 1 + len(samples) // rate)
