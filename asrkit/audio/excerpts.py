"""Reading one utterance's samples at a time, for sets whose features are not dumped."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import numpy as np
import soundfile

from asrkit.audio import reading
from asrkit.audio.decoders import Decoder
from asrkit.audio.recording import blocks_at_speed
from asrkit.audio.waveforms import ChannelOptions, Downmix, join, resample
from asrkit.errors import UserError, collecting, raise_together
from asrkit.files import atomic_write
from asrkit.formats.datadir import DataDir
from asrkit.formats.segments import Segment
from asrkit.formats.utterances import Excerpt, Utterance
from asrkit.formats.wav_entries import without_speed

_MAX_FLAC_CHANNELS, _MAX_FLAC_RATE = 8, 192_000
_MAX_FILES_CHECKED = 100


def keep_as_files(data: DataDir, recordings: Iterable[str], directory: Path) -> DataDir:
    """Decode these recordings once, into files that wav.scp then names in their place."""
    files, errors = dict(data.recordings), list[UserError]()
    for name in recordings:
        with collecting(errors, name):
            files[name] = str(_keep(files[name], directory.absolute(), quote(name, safe="")))
    raise_together(errors, "audio that cannot be used")
    return data.with_tables({"wav.scp": files})


def _keep(entry: str, directory: Path, stem: str) -> Path:
    entry, speed = without_speed(entry)
    with reading.open_entry(entry) as decoder:
        rate, channels = decoder.rate, decoder.channels
        kind = "flac" if channels <= _MAX_FLAC_CHANNELS and rate <= _MAX_FLAC_RATE else "w64"
        with (
            atomic_write(path := directory / f"{stem}.{kind}") as file,
            soundfile.SoundFile(file, "w", rate, channels, "PCM_24", format=kind) as sound,
        ):
            for block in blocks_at_speed(decoder, speed):
                sound.write(block)
    return path


def require_channels_listed(utterances: Sequence[Utterance], fbank_conf: Path | None) -> None:
    """Refuse a channel that only fbank.conf names, since decoding would not get the same one."""
    if (channel := ChannelOptions.in_config(fbank_conf).chosen) is None:
        return
    for each in utterances[:: len(utterances) // _MAX_FILES_CHECKED + 1]:
        if each.excerpt and each.excerpt.channel is None:
            with reading.open_file(Path(each.features)) as decoder:
                channels = decoder.channels
            if channels > 1:
                cause = f"asks for channel {channel}, and data.json has none for {each.id}"
                cure = "Make every data.json again, with `asrkit data2json --sound --fbank-conf`."
                raise UserError(cause, where=fbank_conf, cure=cure)


def read_excerpt(path: Path, excerpt: Excerpt, rate: float) -> np.ndarray:
    """Return that part of a file, at this sample rate. Only what is needed is decoded."""
    if excerpt.end is not None:
        # A long file is searched for its real end only if the excerpt may lie past the stated one.
        with suppress(UserError), reading.open_file(path, checked=False) as decoder:
            samples, start = _read(decoder, excerpt)
            if start + len(samples) == round(excerpt.end * decoder.rate):
                return resample(samples, decoder.rate * excerpt.speed, rate)
    with reading.open_file(path) as decoder:
        samples, start = _read(decoder, excerpt)
    frames = start + len(samples)
    if start and not len(samples):
        with reading.open_file(path) as decoder:
            frames = decoder.count()
    reading.require_within(Segment(path.name, excerpt.start, excerpt.end), frames / decoder.rate)
    return resample(samples, decoder.rate * excerpt.speed, rate)


def _read(decoder: Decoder, excerpt: Excerpt) -> tuple[np.ndarray, int]:
    """Return the excerpt's mono samples, and the position of the first."""
    start = round(excerpt.start * decoder.rate)
    stop = None if excerpt.end is None else round(excerpt.end * decoder.rate)
    return join(map(Downmix(excerpt.channel, decoder.channels), decoder.blocks(start, stop))), start
