"""Making clean synthetic speech sound recorded: by another speaker, in a room, with noise."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from asrkit.audio.waveforms import MIN_SAMPLE_RATE, resample
from asrkit.config import option
from asrkit.config.limits import MAX_SAMPLE_RATE
from asrkit.features.acoustics import AcousticStep, Noise, Pad, Reverb, apply_steps, snr_option
from asrkit.features.domains import Waveforms

_PEAKS = -26, -2  # in dB, of full scale
_SILENCE = 1e-3  # of the peak


@dataclass(frozen=True)
class RecordingOptions:
    """How it sounds"""

    sample_rate: int = option(
        16000, "Sample rate of the audio, in Hz.", at_least=MIN_SAMPLE_RATE, at_most=MAX_SAMPLE_RATE
    )
    max_speed_change: float = option(
        0.12,
        "Speed perturbation by up to this share, which moves the pitch and the formants too.",
        at_least=0,
        at_most=0.5,
    )
    reverb_share: float = option(
        0.25, "The share of the utterances that are said in a room.", at_least=0, at_most=1
    )
    rooms: tuple[Path, ...] = option(
        (), "Impulse responses, or folders of them. Without any, rooms are generated."
    )
    noises: tuple[Path, ...] = option(
        (), "Noise recordings, or folders of them. Without any, noise is generated."
    )
    min_snr: float = snr_option(15.0, "Lowest signal-to-noise ratio, in dB.")
    max_snr: float = snr_option(45.0, "Highest signal-to-noise ratio, in dB.")


class Studio:
    def __init__(self, options: RecordingOptions) -> None:
        self.options = options
        self._domain = Waveforms(options.sample_rate)
        self._pad = Pad(silent_share=1)
        self._reverb = Reverb(files=options.rooms)
        self._noise = Noise(files=options.noises, min_snr=options.min_snr, max_snr=options.max_snr)

    @cached_property
    def edition(self) -> str:
        """A key that changes with whatever would change the sound, and not with files' places."""
        numbers = [value for value in vars(self.options).values() if not isinstance(value, tuple)]
        return repr((numbers, self._reverb.clips.checksum(), self._noise.clips.checksum()))

    def record(self, samples: np.ndarray, rate: int, seed: int) -> np.ndarray:
        options, rng = self.options, np.random.default_rng([seed, 1])
        audible = np.flatnonzero(np.abs(samples) > _SILENCE * np.abs(samples).max())
        speed = 1 + options.max_speed_change * rng.uniform(-1, 1)
        speech = resample(samples[audible[0] : audible[-1] + 1], rate * speed, options.sample_rate)
        in_room: list[AcousticStep] = [self._reverb] * (rng.random() < options.reverb_share)
        noisy = apply_steps([self._pad, *in_room, self._noise], self._domain, speech[:, None], rng)
        return np.asarray(noisy[:, 0] * 10 ** (rng.uniform(*_PEAKS) / 20) / np.abs(noisy).max())
