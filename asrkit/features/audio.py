"""The one place that reads audio. A file's content decides its format, and never its name.

A channel counts from 0, and None stands for the average of all.
"""

import io
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from asrkit.errors import UserError
from asrkit.features.decoders import Decoder, open_decoder
from asrkit.features.sph2pipe import OneChannel, converted_by
from asrkit.features.waveforms import Downmix, join, require_usable, resample_blocks
from asrkit.features.waveforms import resample as resample
from asrkit.formats.segments import Segment
from asrkit.formats.speed import without_speed

SEGMENT_OVERSHOOT_SECONDS = 0.5  # Kaldi's tolerance


@dataclass(frozen=True)
class AudioInfo:
    seconds: float
    rate: int
    channels: int
    can_seek: bool


def read_audio(path: Path, channel: int | None = None) -> tuple[np.ndarray, int]:
    """Return a mono waveform between -1 and 1, and its sample rate."""
    with open_file(path) as decoder:
        return join(map(Downmix(channel, decoder.channels), decoder.blocks())), decoder.rate


def stream_audio(path: Path, rate: int, channel: int | None = None) -> Iterator[np.ndarray]:
    """Yield a file of any length as blocks of mono float32 samples at this rate, none empty."""
    with open_file(path) as decoder:
        blocks = map(Downmix(channel, decoder.channels), decoder.blocks())
        yield from resample_blocks(blocks, decoder.rate, rate)


def read_wav_scp_entry(entry: str, channel: int | None = None) -> tuple[np.ndarray, int]:
    """Read a file or, if the entry ends in `|`, the output of a command."""
    waveforms, info = read_channels(entry, lambda channels: [channel])
    return waveforms[channel], info.rate


def read_channels(
    entry: str, choose: Callable[[int], Iterable[int | None]]
) -> tuple[dict[int | None, np.ndarray], AudioInfo]:
    """Decode an entry of wav.scp once, for the channels that are chosen given their number."""
    entry, speed = without_speed(entry)
    with open_entry(entry) as decoder:
        rate, count = decoder.rate, decoder.channels
        mixes = {channel: Downmix(channel, count) for channel in choose(count)}
        blocks: dict[int | None, list[np.ndarray]] = {channel: [] for channel in mixes}
        frames = 0
        for block in decoder.blocks():
            frames += len(block)
            for channel, mix in mixes.items():
                blocks[channel].append(mix(block))
        waveforms = {c: resample(join(blocks.pop(c)), rate * speed, rate) for c in mixes}
        return waveforms, _info(decoder, frames, speed)


def measure(entry: str, decode: bool = False) -> AudioInfo:
    """Describe an entry of wav.scp. To `decode` all its samples also finds damage within."""
    entry, speed = without_speed(entry)
    with open_entry(entry) as decoder:
        require_usable(decoder.rate * speed)
        frames = sum(map(len, decoder.blocks())) if decode else decoder.count()
        return _info(decoder, frames, speed)


def _info(decoder: Decoder, frames: int, speed: float) -> AudioInfo:
    seconds = frames / decoder.rate / speed
    return AudioInfo(seconds, decoder.rate, decoder.channels, decoder.can_seek)


@contextmanager
def open_file(path: Path, checked: bool = True) -> Iterator[Decoder]:
    try:
        with ExitStack() as stack:
            file = stack.enter_context(path.open("rb", buffering=0))
            if not file.seekable():  # a pipe
                pipe, file = file, stack.enter_context(tempfile.TemporaryFile(buffering=0))
                shutil.copyfileobj(pipe, file)
            # Without its name, by which the decoders would guess the format
            nameless = stack.enter_context(io.FileIO(file.fileno(), closefd=False))
            yield stack.enter_context(_open(nameless, path, checked))
    except OSError as error:
        raise UserError(f"cannot be read ({error.strerror})", where=path) from None


@contextmanager
def _open(file: Any, where: object, checked: bool = True) -> Iterator[Decoder]:
    try:
        with closing(open_decoder(file, checked)) as decoder:
            yield decoder
    except UserError as error:
        raise error.at(where) from None


def open_entry(entry: str) -> AbstractContextManager[Decoder]:
    if not entry.endswith("|"):
        return open_file(Path(entry))
    if conversion := converted_by(entry):
        with suppress(UserError), ExitStack() as stack:  # a real one may read more codings
            path, channel = conversion
            decoder = stack.enter_context(open_file(path))
            return _kept_open(OneChannel(decoder, channel) if channel else decoder, stack.pop_all())
    command = ["bash", "-o", "pipefail", "-c", entry[:-1]]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if done.returncode:
        complaint = done.stderr.decode(errors="replace").strip()[-500:]
        raise UserError(f"the command '{entry}' ended with status {done.returncode}: {complaint}")
    return _open(io.BytesIO(done.stdout), f"the output of '{entry}'")


@contextmanager
def _kept_open(decoder: Decoder, files: ExitStack) -> Iterator[Decoder]:
    with files:
        yield decoder


def require_within(segment: Segment, duration: float) -> None:
    end = duration if segment.end is None else segment.end
    if end > duration + SEGMENT_OVERSHOOT_SECONDS or segment.start > duration:
        raise UserError(
            f"the segment {segment.start:g} to {end:g} s lies past the end of "
            f"'{segment.recording}' ({duration:.2f} s)",
            cure="Correct its times.",
        )


def cut(samples: np.ndarray, rate: int, segment: Segment) -> np.ndarray:
    require_within(segment, len(samples) / rate)
    end = None if segment.end is None else round(segment.end * rate)
    return samples[round(segment.start * rate) : end]
