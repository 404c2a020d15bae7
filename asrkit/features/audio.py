"""The one place that reads audio."""

import io
import struct
import subprocess
from pathlib import Path

import numpy as np
import soundfile
import soxr

from asrkit.errors import UserError
from asrkit.formats.datadir import Segment

SEGMENT_OVERSHOOT_SECONDS = 0.5  # Kaldi's tolerance
_STREAMED_LENGTH = 0x7FFF0000  # writers to a pipe put this much or more in the WAV header


def read_wav_scp_entry(entry: str) -> tuple[np.ndarray, int]:
    """Read a file or, if the entry ends in `|`, the output of a command."""
    if not entry.endswith("|"):
        return read_audio(Path(entry))
    command = ["bash", "-o", "pipefail", "-c", entry[:-1]]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if done.returncode:
        complaint = done.stderr.decode(errors="replace").strip()[-500:]
        raise UserError(f"the command '{entry}' ended with status {done.returncode}: {complaint}")
    return _decode(done.stdout, f"the output of '{entry}'")


def read_audio(path: Path) -> tuple[np.ndarray, int]:
    """Return mono samples between -1 and 1, and their rate. The content decides the format."""
    try:
        return _decode(path.read_bytes(), path)
    except OSError as error:
        raise UserError(f"cannot be read ({error.strerror})", where=path) from None


def _decode(content: bytes, where: object) -> tuple[np.ndarray, int]:
    if not content:
        raise UserError("is empty", where=where)
    if content.startswith(b"RIFF"):
        content = _with_true_wav_length(content, where)
    try:
        samples, rate = soundfile.read(io.BytesIO(content), dtype="float32", always_2d=True)
    except soundfile.LibsndfileError as error:
        cause = f"is not whole audio of a known format ({error.error_string.rstrip('.')})"
        raise UserError(cause, where=where, cure="Convert it to WAV or FLAC.") from None
    if not np.isfinite(samples).all():
        raise UserError("holds samples that are not numbers", where=where)
    return samples.mean(axis=1), rate


def _with_true_wav_length(content: bytes, where: object) -> bytes:
    """libsndfile would read a cut file without a word, and a streamed one as empty."""
    position = 12
    while position + 8 <= len(content):
        name, size = struct.unpack_from("<4sI", content, position)
        position += 8
        if name == b"data":
            present = len(content) - position
            if size == 0 or size >= _STREAMED_LENGTH:
                return content[: position - 4] + struct.pack("<I", present) + content[position:]
            if size > present:
                raise UserError(f"is cut short: {present} of {size} bytes of audio", where=where)
            break
        position += size + size % 2
    return content


def cut(samples: np.ndarray, rate: int, segment: Segment) -> np.ndarray:
    duration = len(samples) / rate
    end = duration if segment.end is None else segment.end
    if end > duration + SEGMENT_OVERSHOOT_SECONDS or segment.start > duration:
        raise UserError(
            f"the segment {segment.start:g} to {end:g} s lies past the end of "
            f"'{segment.recording}' ({duration:.2f} s)",
            cure="Correct its line in segments.",
        )
    return samples[round(segment.start * rate) : round(end * rate)]


def resample(samples: np.ndarray, rate: float, new_rate: float) -> np.ndarray:
    return samples if rate == new_rate else soxr.resample(samples, rate, new_rate)
