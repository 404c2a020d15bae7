"""Reading one utterance's samples at a time, for sets whose features are not dumped."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote

import numpy as np
import soundfile

from asrkit.errors import UserError, raise_together
from asrkit.features import audio
from asrkit.files import atomic_write
from asrkit.formats.segments import Segment
from asrkit.formats.utterances import Excerpt


def as_files(recordings: Mapping[str, str], directory: Path) -> dict[str, str]:
    """Run each command of a `wav.scp` once, and keep its sound: a data.json lists only files."""
    files, errors = dict(recordings), []
    for name in (name for name, entry in recordings.items() if entry.endswith("|")):
        try:
            samples, rate = audio.read_wav_scp_entry(recordings[name])
        except UserError as error:
            errors.append(error.at(name))
            continue
        with atomic_write(path := directory.absolute() / f"{quote(name, safe='')}.flac") as file:
            soundfile.write(file, samples, rate, format="FLAC", subtype="PCM_24")
        files[name] = str(path)
    raise_together(errors, "audio that cannot be used")
    return files


def read_excerpt(path: Path, excerpt: Excerpt, rate: float) -> np.ndarray:
    """Return that part of a file, at this rate."""
    if excerpt.start == 0 and excerpt.end is None:
        samples, own_rate = audio.read_audio(path)
    else:
        samples, own_rate = _seek(path, excerpt) or _cut(path, excerpt)
    return audio.resample(samples, own_rate * excerpt.speed, rate)


def _seek(path: Path, excerpt: Excerpt) -> tuple[np.ndarray, int] | None:
    """Decode only what is needed, where the file allows it."""
    try:
        with soundfile.SoundFile(path) as file:
            rate = file.samplerate
            file.seek(start := round(excerpt.start * rate))
            count = -1 if excerpt.end is None else round(excerpt.end * rate) - start
            samples = file.read(count, dtype="float32", always_2d=True).mean(axis=1)
    except soundfile.LibsndfileError:
        return None
    return (samples, rate) if len(samples) else None


_read_whole = lru_cache(maxsize=1)(audio.read_audio)


def _cut(path: Path, excerpt: Excerpt) -> tuple[np.ndarray, int]:
    samples, rate = _read_whole(path)
    return audio.cut(samples, rate, Segment(path.name, excerpt.start, excerpt.end)), rate
