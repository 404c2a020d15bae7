"""Augmentation that changes how speech was recorded: padding, reverberation and noise.

Each step works alike on waveforms and on filterbanks, and draws from the generator it is handed.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from asrkit.config import option
from asrkit.errors import UserError
from asrkit.features.domains import Domain
from asrkit.features.noises import Clips, GeneratedNoises, GeneratedRooms, RecordedClips


def snr_option(default: float, help: str) -> Any:
    return option(default, help, at_least=-30, at_most=100)


@dataclass(frozen=True)
class Sound:
    """An utterance on its way through the steps."""

    domain: Domain
    signal: np.ndarray
    speech_power: float  # before any step, which is what a signal-to-noise ratio refers to
    start: int = 0  # where the utterance begins, after any padding


@dataclass(frozen=True)
class AcousticStep(ABC):
    keeps_time: ClassVar[bool] = True
    probability: float = option(
        0.5, "Share of the utterances that get this step.", at_least=0, at_most=1
    )
    files: tuple[Path, ...] = option(
        (), "Noise recordings, or folders of them. Without any, noise is generated."
    )

    @cached_property
    def clips(self) -> Clips:
        return RecordedClips.of_noises(self.files) if self.files else GeneratedNoises()

    @abstractmethod
    def __call__(self, sound: Sound, rng: np.random.Generator) -> Sound: ...


@dataclass(frozen=True)
class Reverb(AcousticStep):
    """Convolve with a room's impulse response."""

    files: tuple[Path, ...] = option(
        (), "Impulse responses, or folders of them. Without any, rooms are generated."
    )

    @cached_property
    def clips(self) -> Clips:
        return RecordedClips.of_rooms(self.files) if self.files else GeneratedRooms()

    def __call__(self, sound: Sound, rng: np.random.Generator) -> Sound:
        return replace(sound, signal=sound.domain.in_room(sound.signal, self.clips, rng))


@dataclass(frozen=True)
class Noise(AcousticStep):
    """Add noise."""

    min_snr: float = snr_option(10.0, "Lowest signal-to-noise ratio, in dB.")
    max_snr: float = snr_option(30.0, "Highest signal-to-noise ratio, in dB.")

    def __post_init__(self) -> None:
        if self.min_snr > self.max_snr:
            raise UserError(f"min_snr {self.min_snr:g} is above max_snr {self.max_snr:g}")

    def __call__(self, sound: Sound, rng: np.random.Generator) -> Sound:
        return replace(sound, signal=sound.signal + self._noise(sound, len(sound.signal), rng))

    def _noise(self, sound: Sound, length: int, rng: np.random.Generator) -> np.ndarray:
        power = sound.speech_power * 10 ** (-rng.uniform(self.min_snr, self.max_snr) / 10)
        return sound.domain.at_power(sound.domain.noise(self.clips, length, rng), power)


@dataclass(frozen=True)
class _Background(Noise):
    """Sound with no speech over it."""

    min_snr: float = snr_option(15.0, "The noise is at least so many dB below the speech.")
    max_snr: float = snr_option(55.0, "The noise is at most so many dB below the speech.")
    silent_share: float = option(
        0.3, "How often it is digital silence instead of noise.", at_least=0, at_most=1
    )

    def _background(self, sound: Sound, length: int, rng: np.random.Generator) -> np.ndarray:
        if rng.random() < self.silent_share:
            return np.zeros((length, sound.signal.shape[1]), np.float32)
        return self._noise(sound, length, rng)


@dataclass(frozen=True)
class Pad(_Background):
    """Put silence or quiet noise before and after the utterance."""

    keeps_time: ClassVar[bool] = False
    max_seconds: float = option(
        1.0, "Longest padding, of both ends together, in seconds.", at_least=0, at_most=30
    )

    def __call__(self, sound: Sound, rng: np.random.Generator) -> Sound:
        length = round(rng.uniform(0, self.max_seconds) * sound.domain.steps_per_second)
        before, after = np.split(self._background(sound, length, rng), [rng.integers(length + 1)])
        signal = np.concatenate([before, sound.signal, after])
        return replace(sound, signal=signal, start=sound.start + len(before))


@dataclass(frozen=True)
class NoSpeech(_Background):
    """Replace the utterance by silence or noise alone, and its transcript by an empty one."""

    probability: float = option(
        0.02, "Share of the utterances that are replaced.", at_least=0, at_most=0.5
    )

    def __call__(self, sound: Sound, rng: np.random.Generator) -> Sound:
        return replace(sound, signal=self._background(sound, len(sound.signal), rng))


def apply_steps(
    steps: list[AcousticStep], domain: Domain, matrix: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Take a model's input, (frames, size) or (samples, 1), through these steps."""
    signal = domain.signal_of(matrix)
    sound = Sound(domain, signal, domain.power(signal))
    for step in steps:
        sound = step(sound, rng)
    return domain.input_of(sound.signal, matrix, sound.start)


ACOUSTIC_STEPS: dict[str, type[AcousticStep]] = {
    "pad": Pad,
    "reverb": Reverb,
    "noise": Noise,
    "no_speech": NoSpeech,
}
