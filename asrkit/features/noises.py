"""Noises and rooms as waveforms: generated, or read from the user's recordings."""

import math
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from asrkit.audio.excerpts import read_excerpt
from asrkit.audio.reading import measure
from asrkit.errors import UserError, collecting, raise_together
from asrkit.formats.utterances import Excerpt
from asrkit.importing.folder_contents import recordings_in
from asrkit.provenance import file_digests

_GENERATED_CLIPS, _GENERATED_SECONDS = 96, 4
_CLIP_SECONDS = 10  # a longer recording is read a part at a time
_MAX_RESPONSE = 2.0  # seconds


class Clips(Protocol):
    """Numbered waveforms, each always the same."""

    def __len__(self) -> int: ...

    def waveform(self, index: int, sample_rate: int) -> np.ndarray: ...

    def checksum(self) -> int:
        """Return a checksum of the clips, by which a resumed run notices other recordings."""


class _Generated:
    def __len__(self) -> int:
        return _GENERATED_CLIPS

    def checksum(self) -> int:
        return 0


@dataclass(frozen=True)
class GeneratedNoises(_Generated):
    """White noise, noise of other colours, noise that swells and fades, and mains hum."""

    def waveform(self, index: int, sample_rate: int) -> np.ndarray:
        rng, size = np.random.default_rng(index), _GENERATED_SECONDS * sample_rate
        kinds = _white, _white, _white, _coloured, _coloured, _coloured, _swelling, _hum
        noise = kinds[index % len(kinds)](size, sample_rate, rng)
        return np.asarray(0.1 * noise / noise.std(), np.float32)


@dataclass(frozen=True)
class GeneratedRooms(_Generated):
    """Impulse responses: the direct sound, then noise that decays exponentially (Polack's model).

    Reverberation times are 0.15 to 0.8 s, and direct-to-reverberant ratios 0 to 15 dB.
    """

    def waveform(self, index: int, sample_rate: int) -> np.ndarray:
        rng = np.random.default_rng(index)
        size = round(rng.uniform(0.15, 0.8) * sample_rate)
        response = rng.standard_normal(size) * np.logspace(0, -3, size)  # down by 60 dB
        response[: round(rng.uniform(0.002, 0.01) * sample_rate)] = 0  # until the first reflection
        response *= 10 ** (-rng.uniform(0, 15) / 20) / np.linalg.norm(response)
        response[0] = 1
        return response.astype(np.float32)


@dataclass(frozen=True, eq=False)
class RecordedClips:
    excerpts: tuple[tuple[Path, Excerpt], ...]

    @classmethod
    def of_noises(cls, paths: tuple[Path, ...]) -> "RecordedClips":
        """Cut recordings into even clips, so that each is drawn in proportion to its length."""
        excerpts = []
        for path, seconds in _durations(paths).items():
            edges = np.linspace(0, seconds, math.ceil(seconds / _CLIP_SECONDS) + 1).tolist()
            spans = zip(edges[:-1], [*edges[1:-1], None], strict=True)
            excerpts += [(path, Excerpt(start, end)) for start, end in spans]
        return cls(tuple(excerpts))

    @classmethod
    def of_rooms(cls, paths: tuple[Path, ...]) -> "RecordedClips":
        return cls(
            tuple(
                (path, Excerpt(0, _MAX_RESPONSE if seconds > _MAX_RESPONSE else None))
                for path, seconds in _durations(paths).items()
            )
        )

    def __len__(self) -> int:
        return len(self.excerpts)

    def waveform(self, index: int, sample_rate: int) -> np.ndarray:
        return read_excerpt(*self.excerpts[index], sample_rate)

    def checksum(self) -> int:
        return zlib.crc32(file_digests.of_group(str(path) for path, _ in self.excerpts).encode())


def _durations(paths: tuple[Path, ...]) -> dict[Path, float]:
    """The seconds of these files, and of the audio files anywhere in these folders."""
    seconds, errors = {}, list[UserError]()
    for file in (f for path in paths for f in (recordings_in(path) if path.is_dir() else [path])):
        with collecting(errors):
            if file.name.endswith("|"):  # which `measure` would run, as an entry of wav.scp
                raise UserError("has a name that ends in '|'", where=file, cure="Rename it.")
            seconds[file] = measure(str(file)).seconds
            if not seconds[file]:
                raise UserError("holds no samples", where=file)
    raise_together(errors, "audio that cannot be used for augmentation")
    return seconds


def _white(size: int, sample_rate: int, rng: np.random.Generator) -> np.ndarray:
    return rng.standard_normal(size)


def _coloured(size: int, sample_rate: int, rng: np.random.Generator) -> np.ndarray:
    """Make noise of a random colour between brown and blue, with broad peaks and dips."""
    octaves = np.log2(np.maximum(np.fft.rfftfreq(size, 1 / sample_rate), 60))
    knots = np.linspace(octaves[0], octaves[-1], 8)
    decibels = rng.uniform(-6, 2) * octaves + np.interp(octaves, knots, rng.uniform(-6, 6, 8))
    return np.fft.irfft(np.fft.rfft(rng.standard_normal(size)) * 10 ** (decibels / 20), size)


def _swelling(size: int, sample_rate: int, rng: np.random.Generator) -> np.ndarray:
    knots = np.linspace(0, size, rng.integers(3, 16), endpoint=False)
    decibels = np.interp(np.arange(size), knots, rng.uniform(-15, 0, len(knots)), period=size)
    return np.asarray(_coloured(size, sample_rate, rng) * 10 ** (decibels / 20))


def _hum(size: int, sample_rate: int, rng: np.random.Generator) -> np.ndarray:
    spectrum = np.zeros(size // 2 + 1, complex)
    step = rng.choice([50, 60]) * size // sample_rate
    harmonics = spectrum[step::step][: rng.integers(1, 20)]
    strengths = rng.uniform(0.2, 1, len(harmonics)) / np.arange(1, len(harmonics) + 1)
    harmonics[:] = strengths * np.exp(2j * np.pi * rng.random(len(harmonics)))
    hum = np.fft.irfft(spectrum, size)
    return np.asarray(hum + hum.std() * 10 ** rng.uniform(-4, -1) * rng.standard_normal(size))
