"""Reading audio files and entries of wav.scp. A file's content decides its format, not its name.

A channel counts from 0, and None stands for the average of all.
"""

import io
import logging
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from asrkit.audio.decoders import Decoder, open_decoder
from asrkit.audio.shortfalls import warn_of_shortfalls
from asrkit.audio.sph2pipe import OneChannel, converted_by
from asrkit.audio.tracks import TrackChoice
from asrkit.audio.waveforms import Downmix, join, require_usable, resample_blocks
from asrkit.errors import UserError
from asrkit.formats.segments import Segment
from asrkit.formats.shards import open_audio
from asrkit.formats.wav_entries import track_in, without_speed

logger = logging.getLogger(__name__)
SEGMENT_OVERSHOOT_SECONDS = 0.5  # Kaldi's tolerance


@dataclass(frozen=True)
class AudioInfo:
    seconds: float
    rate: int
    channels: int
    can_seek: bool
    missing: float  # the seconds by which the file is shorter than its header states


def read_audio(path: Path, channel: int | None = None) -> tuple[np.ndarray, int]:
    """Return a mono waveform between -1 and 1, and its sample rate."""
    with open_file(path) as decoder:
        return join(map(Downmix(channel, decoder.channels), decoder.blocks())), decoder.rate


def stream_audio(
    path: Path, rate: int, channel: int | None = None, track: TrackChoice = TrackChoice()
) -> Iterator[np.ndarray]:
    """Yield a file of any length as blocks of mono float32 samples at this rate, none empty."""
    with open_file(path, track=track) as decoder:
        blocks = map(Downmix(channel, decoder.channels), decoder.blocks())
        yield from resample_blocks(blocks, decoder.rate, rate)
    warn_of_shortfalls({str(path): decoder.missing})


def measure(entry: str, decode: bool = False) -> AudioInfo:
    """Describe an entry of wav.scp. With `decode`, all its samples are checked for damage."""
    entry, speed = without_speed(entry)
    with open_entry(entry) as decoder:
        require_usable(decoder.rate * speed)
        frames = sum(map(len, decoder.blocks())) if decode else decoder.count()
        seconds = frames / decoder.rate / speed
        return AudioInfo(seconds, decoder.rate, decoder.channels, decoder.can_seek, decoder.missing)


@contextmanager
def open_file(
    path: Path, checked: bool = True, track: TrackChoice = TrackChoice()
) -> Iterator[Decoder]:
    try:
        with open_audio(path) as file:
            if file.seekable():
                if isinstance(file, io.FileIO):
                    file.name = file.fileno()  # or FFmpeg would guess the format by the name
                with _open(file, path, track, checked) as decoder:
                    yield decoder
            else:  # a pipe
                with tempfile.TemporaryFile(buffering=0) as copy:
                    shutil.copyfileobj(file, copy)
                    with _open(copy, path, track, checked) as decoder:
                        yield decoder
    except OSError as error:
        raise UserError(f"cannot be read ({error.strerror})", where=path) from None


@contextmanager
def _open(file: Any, where: object, track: TrackChoice, checked: bool = True) -> Iterator[Decoder]:
    try:
        with closing(open_decoder(file, track, checked)) as decoder:
            if len(decoder.tracks) > 1 and not track.track:
                _name_tracks(str(where), *map(str, decoder.tracks))
            yield decoder
    except UserError as error:
        raise error.at(where) from None


@lru_cache(maxsize=2**12)  # once for a file, however often it is opened
def _name_tracks(file: str, taken: str, *others: str) -> None:
    said = "%s: the audio track %s is taken, and not %s. See --audio-track"
    logger.warning(said, file, taken, " or ".join(others))


def open_entry(entry: str) -> AbstractContextManager[Decoder]:
    if not entry.endswith("|"):
        return open_file(Path(entry))
    if chosen := track_in(entry):
        return open_file(Path(chosen[0]), track=TrackChoice(str(chosen[1])))
    if conversion := converted_by(entry):
        with suppress(UserError), ExitStack() as stack:  # a real one may read more codings
            path, channel = conversion
            decoder = stack.enter_context(open_file(path))
            return _kept_open(OneChannel(decoder, channel) if channel else decoder, stack.pop_all())
    return _open_output(entry)


@contextmanager
def _open_output(entry: str) -> Iterator[Decoder]:
    """Run a command. Its output may be hours long, and so waits in a temporary file."""
    command = ["bash", "-o", "pipefail", "-c", entry[:-1]]
    with tempfile.TemporaryFile(buffering=0) as output, tempfile.TemporaryFile() as errors:
        with subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors
        ) as process:
            assert process.stdout
            shutil.copyfileobj(process.stdout, output)
        if status := process.returncode:
            errors.seek(0)
            complaint = errors.read().decode(errors="replace").strip()[-500:]
            raise UserError(f"the command '{entry}' ended with status {status}: {complaint}")
        with _open(output, f"the output of '{entry}'", TrackChoice()) as decoder:
            yield decoder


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
