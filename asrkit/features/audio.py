"""The one place that reads audio."""

import io
import os
import subprocess
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import soundfile
import soxr

from asrkit.errors import UserError
from asrkit.features.containers import checked
from asrkit.features.speed import without_speed
from asrkit.formats.segments import Segment

SEGMENT_OVERSHOOT_SECONDS = 0.5  # Kaldi's tolerance
_BLOCK_FRAMES = 2**17
_UNKNOWN_FRAMES = 2**62  # libsndfile gives more than this for FLAC that was written to a pipe


@dataclass(frozen=True)
class AudioInfo:
    seconds: float
    rate: int


def read_audio(path: Path) -> tuple[np.ndarray, int]:
    """Return mono samples between -1 and 1, and their rate. The content decides the format."""
    with _open_file(path) as sound:
        return sound.whole(), sound.samplerate


def read_wav_scp_entry(entry: str) -> tuple[np.ndarray, int]:
    """Read a file or, if the entry ends in `|`, the output of a command."""
    entry, speed = without_speed(entry)
    with _open_entry(entry) as sound:
        rate = sound.samplerate
        return resample(sound.whole(), rate * speed, rate), rate


def stream_audio(path: Path, rate: int) -> Iterator[np.ndarray]:
    """Yield a file of any length as blocks of mono float32 samples at this rate, none empty."""
    with _open_file(path) as sound:
        if sound.samplerate == rate:
            yield from sound.mono_blocks()
            return
        resampler = soxr.ResampleStream(sound.samplerate, rate, 1, dtype="float32")
        yield from filter(len, map(resampler.resample_chunk, sound.mono_blocks()))
        if len(rest := resampler.resample_chunk(np.zeros(0, np.float32), last=True)):
            yield rest


def measure(entry: str, decode: bool = False) -> AudioInfo:
    """Describe an entry of wav.scp by its header or, to find damage within, by all its samples."""
    entry, speed = without_speed(entry)
    with _open_entry(entry) as sound:
        counted = decode or sound.frames > _UNKNOWN_FRAMES
        frames = sum(map(len, sound.mono_blocks())) if counted else sound.frames
        return AudioInfo(frames / sound.samplerate / speed, sound.samplerate)


class _Sound(soundfile.SoundFile):  # type: ignore[misc]
    def __init__(self, file: BinaryIO, where: object) -> None:
        super().__init__(_fastest_source(checked(file, where)))
        self._where = where

    def seekable(self) -> bool:
        return False  # or soundfile would seek after each block, which makes MP3 click

    def mono_blocks(self) -> Iterator[np.ndarray]:
        # NumPy makes floats of 16-bit samples several times faster than libsndfile does.
        dtype = "int16" if self.subtype == "PCM_16" else "float32"
        while len(block := self.read(_BLOCK_FRAMES, dtype=dtype, always_2d=True)):
            if dtype == "int16":
                block = block * np.float32(2**-15)
            elif not np.isfinite(block).all():
                raise UserError("holds samples that are not numbers", where=self._where)
            yield block.mean(axis=1) if self.channels > 1 else block[:, 0]
            if dtype == "int16" and len(block) < _BLOCK_FRAMES:
                return  # without the cost of an empty read

    def whole(self) -> np.ndarray:
        blocks = list(self.mono_blocks())
        return blocks[0] if len(blocks) == 1 else np.concatenate([np.zeros(0, np.float32), *blocks])

    def require_last_sample(self) -> None:
        """Only decoding tells whether FLAC is whole."""
        if self.format == "FLAC" and 0 < self.frames < _UNKNOWN_FRAMES:
            try:
                self.seek(self.frames - 1)
                self.seek(0)
            except soundfile.LibsndfileError:
                raise UserError("is cut short: its end is missing", where=self._where) from None


def _fastest_source(file: Any) -> Any:
    """Given a descriptor, libsndfile reads by itself, and not through calls back into Python."""
    if not isinstance(file, io.BufferedReader):
        return file
    file.raw.seek(0)
    return os.dup(file.fileno())  # its own, since version 1.2.0 closes one that it cannot read


@contextmanager
def _open(file: BinaryIO, where: object) -> Iterator[_Sound]:
    try:
        with _Sound(file, where) as sound:
            sound.require_last_sample()
            yield sound
    except soundfile.LibsndfileError as error:
        cause = f"is not whole audio of a known format ({error.error_string.rstrip('.')})"
        raise UserError(cause, where=where, cure="Convert it to WAV or FLAC.") from None


@contextmanager
def _open_file(path: Path) -> Iterator[_Sound]:
    try:
        # By descriptor, because soundfile would go by the extension of a file that has a name.
        with (
            path.open("rb") as named,
            open(named.fileno(), "rb", closefd=False) as file,
            _open(file if file.seekable() else io.BytesIO(file.read()), path) as sound,
        ):
            yield sound
    except OSError as error:
        raise UserError(f"cannot be read ({error.strerror})", where=path) from None


def _open_entry(entry: str) -> AbstractContextManager[_Sound]:
    if not entry.endswith("|"):
        return _open_file(Path(entry))
    command = ["bash", "-o", "pipefail", "-c", entry[:-1]]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if done.returncode:
        complaint = done.stderr.decode(errors="replace").strip()[-500:]
        raise UserError(f"the command '{entry}' ended with status {done.returncode}: {complaint}")
    return _open(io.BytesIO(done.stdout), f"the output of '{entry}'")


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


def resample(samples: np.ndarray, rate: float, new_rate: float) -> np.ndarray:
    return samples if rate == new_rate else soxr.resample(samples, rate, new_rate)
