"""Reading one utterance's samples at a time, for sets whose features are not dumped."""

from functools import lru_cache

import numpy as np
import soundfile

from asrkit.features import audio
from asrkit.formats.data_json import Excerpt
from asrkit.formats.datadir import Segment


def read_excerpt(entry: str, excerpt: Excerpt, rate: float) -> np.ndarray:
    """Return that part of a `wav.scp` entry, at this rate."""
    if excerpt.start == 0 and excerpt.end is None:
        samples, own_rate = audio.read_wav_scp_entry(entry)
    else:
        samples, own_rate = _seek(entry, excerpt) or _cut(entry, excerpt)
    return audio.resample(samples, own_rate * excerpt.speed, rate)


def _seek(entry: str, excerpt: Excerpt) -> tuple[np.ndarray, int] | None:
    """Decode only what is needed, where the file allows it."""
    if entry.endswith("|"):
        return None
    try:
        with soundfile.SoundFile(entry) as file:
            rate = file.samplerate
            file.seek(start := round(excerpt.start * rate))
            count = -1 if excerpt.end is None else round(excerpt.end * rate) - start
            samples = file.read(count, dtype="float32", always_2d=True).mean(axis=1)
    except soundfile.LibsndfileError:
        return None
    return (samples, rate) if len(samples) else None


_read_whole = lru_cache(maxsize=1)(audio.read_wav_scp_entry)


def _cut(entry: str, excerpt: Excerpt) -> tuple[np.ndarray, int]:
    samples, rate = _read_whole(entry)
    return audio.cut(samples, rate, Segment(entry, excerpt.start, excerpt.end)), rate
