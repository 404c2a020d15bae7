"""Reading one utterance's samples at a time, for sets whose features are not dumped."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache

import numpy as np
import soundfile

from asrkit.errors import UserError, raise_together
from asrkit.features import audio
from asrkit.formats.data_json import Excerpt
from asrkit.formats.datadir import DataDir, Segment, group_by


def durations(data: DataDir) -> Iterator[tuple[str, float]]:
    """Yield each utterance's seconds. Unreadable audio is reported at the end, all together."""
    errors = []
    recording_of = {name: segment.recording for name, segment in data.segments.items()}
    for recording, utterances in group_by(data.segments, recording_of).items():
        try:
            whole = audio.measure(data.recordings[recording]).seconds
            for name in utterances:
                audio.require_within(segment := data.segments[name], whole)
                yield name, min(segment.end or whole, whole) - segment.start
        except UserError as error:
            errors.append(UserError(str(error), where=recording))
    raise_together(errors, "audio that cannot be used")


def seconds_of_speech(data: DataDir, utterances_of: Mapping[str, list[str]]) -> dict[str, float]:
    """For each recording of which segments or a header tell. No command is run to find out."""
    found = {}
    for recording, utterances in utterances_of.items():
        segments, entry = [data.segments[name] for name in utterances], data.recordings[recording]
        whole = 0.0
        if any(segment.end is None for segment in segments):
            if entry.endswith("|"):
                continue
            with suppress(UserError):  # its job will name it, with all the others
                whole = audio.measure(entry).seconds
        found[recording] = sum(max((s.end or whole) - s.start, 0) for s in segments)
    return found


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
