"""The bandwidth of a model's training speech, and bringing other speech to it.

Upsampling leaves the upper bands empty, and a model that has only met them so fails when they are
not. Its input therefore takes the same way: down to the training speech's sample rate, then up.
"""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from asrkit.audio.decoders import Decoder
from asrkit.audio.reading import open_entry
from asrkit.audio.waveforms import join, resample
from asrkit.errors import UserError
from asrkit.formats.tables import read_table
from asrkit.formats.wav_entries import without_speed

logger = logging.getLogger(__name__)
TELEPHONE_RATE = 8000
_MAX_OPENED, _MAX_SECONDS = 20, 30
_EMPTY = 10 ** (-35 / 10)  # of the power per hertz that the upper telephone band has


def recordings_in(data_dir: Path) -> list[str]:
    return list(read_table(path).values()) if (path := data_dir / "wav.scp").exists() else []


def bandwidth_of(entries: Sequence[str], sample_rate: float) -> float | None:
    """Return half the highest sample rate among some of these entries of wav.scp, in Hz.

    None if that is no limit at `sample_rate`.
    """
    rates = []
    for decoder in _some_of(entries):
        if decoder.rate >= sample_rate:
            return None
        rates.append(decoder.rate)
    if entries and not rates:
        logger.warning("the training set's audio cannot be read, so its bandwidth is not known")
    return max(rates) / 2 if rates else None


def rate_within(bandwidth: float | None, sample_rate: float) -> int:
    """The sample rate that leaves no more than this bandwidth."""
    return round(min(sample_rate, 2 * bandwidth) if bandwidth else sample_rate)


def limited(samples: np.ndarray, sample_rate: int, bandwidth: float | None) -> np.ndarray:
    lower = rate_within(bandwidth, sample_rate)
    return resample(resample(samples, sample_rate, lower), lower, sample_rate)


def is_telephone_speech(entries: Sequence[str]) -> bool:
    """Whether some of these hold nothing above 4 kHz, even if they were saved at a higher rate."""
    found = False
    for decoder in _some_of(entries):
        if decoder.rate > TELEPHONE_RATE and not _lacks_upper_band(decoder):
            return False
        found = True
    return found


def _lacks_upper_band(decoder: Decoder) -> bool:
    try:
        samples = join(block[:, 0] for block in decoder.blocks(0, _MAX_SECONDS * decoder.rate))
    except UserError:
        return False
    size = decoder.rate // 25
    frames = samples[: len(samples) // size * size].reshape(-1, size) * np.blackman(size)
    powers = (np.abs(np.fft.rfft(frames)) ** 2).sum(axis=0)
    hertz = np.fft.rfftfreq(size, 1 / decoder.rate)
    lower, upper = (powers[(a < hertz) & (hertz < b)] for a, b in ((2000, 3400), (4400, 5400)))
    return bool(len(upper) and np.median(upper) < _EMPTY * np.median(lower))


def _some_of(entries: Sequence[str]) -> Iterator[Decoder]:
    """Yield decoders from all through the set. Bad audio is named where it is used."""
    for index in range(0, len(entries), 1 + len(entries) // _MAX_OPENED):
        try:
            with open_entry(without_speed(entries[index])[0]) as decoder:
                yield decoder
        except UserError:
            continue
