"""The two forms in which sounds can be added and convolved: waveforms, and mel powers.

A signal is (time, channels) in both: samples with one channel, or frames with one for each filter.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from asrkit.audio.bandwidth import limited
from asrkit.features.deltas import with_deltas
from asrkit.features.fbank import POWER_FLOOR
from asrkit.features.noises import Clips
from asrkit.features.pipeline import FeaturePipeline

_MAX_CACHED_CLIPS = 256  # of up to 10 s: 160 MB as waveforms


@dataclass(frozen=True)
class Domain(ABC):
    bandwidth: float | None = field(default=None, kw_only=True)  # of the speech, and so of noise
    _cache: dict[tuple[Clips, int], np.ndarray] = field(
        default_factory=dict, init=False, compare=False, repr=False
    )

    @property
    @abstractmethod
    def steps_per_second(self) -> float: ...

    @abstractmethod
    def signal_of(self, matrix: np.ndarray) -> np.ndarray:
        """Turn a model's input into a signal, (time, channels)."""

    @abstractmethod
    def input_of(self, signal: np.ndarray, original: np.ndarray, start: int) -> np.ndarray:
        """Turn a signal into a model's input, in which the `original` now begins at `start`."""

    @abstractmethod
    def power(self, signal: np.ndarray) -> float:
        """Return a signal's power, in proportion to the mean square of its waveform."""

    @abstractmethod
    def _gain(self, power_ratio: float) -> float: ...

    @abstractmethod
    def _noise(self, clips: Clips, index: int) -> np.ndarray: ...

    @abstractmethod
    def _response(self, clips: Clips, index: int) -> np.ndarray: ...

    def at_power(self, signal: np.ndarray, power: float) -> np.ndarray:
        own = self.power(signal) if len(signal) else 0
        return signal * self._gain(power / own) if own > 0 else signal

    def noise(self, clips: Clips, length: int, rng: np.random.Generator) -> np.ndarray:
        """Draw a stretch of one of these clips, which is repeated if it is too short."""
        clip = self._cached(clips, int(rng.integers(len(clips))), is_room=False)
        start = rng.integers(len(clip) - length + 1 if len(clip) >= length else len(clip))
        return np.take(clip, np.arange(start, start + length), axis=0, mode="wrap")

    def in_room(self, signal: np.ndarray, rooms: Clips, rng: np.random.Generator) -> np.ndarray:
        """Convolve with one of these impulse responses, keeping the length and the power."""
        response = self._cached(rooms, int(rng.integers(len(rooms))), is_room=True)
        if not response.any():
            return signal
        size = 1 << (len(signal) + len(response)).bit_length()
        ours, rooms_own = (np.fft.rfft(x.astype(float), size, axis=0) for x in (signal, response))
        reverberant = np.fft.irfft(ours * rooms_own, size, axis=0)[: len(signal)]
        return self.at_power(reverberant.astype(np.float32), self.power(signal))

    def _noise_waveform(self, clips: Clips, index: int, sample_rate: int) -> np.ndarray:
        samples = clips.waveform(index, sample_rate)
        repeated = np.resize(samples, max(len(samples), sample_rate))  # a click may fill no frame
        return limited(repeated, sample_rate, self.bandwidth)

    def _cached(self, clips: Clips, index: int, is_room: bool) -> np.ndarray:
        if (clip := self._cache.get((clips, index))) is None:
            clip = self._response(clips, index) if is_room else self._noise(clips, index)
            if len(self._cache) < _MAX_CACHED_CLIPS:
                self._cache[clips, index] = clip
        return clip


@dataclass(frozen=True)
class Waveforms(Domain):
    sample_rate: int

    @property
    def steps_per_second(self) -> float:
        return self.sample_rate

    def signal_of(self, matrix: np.ndarray) -> np.ndarray:
        return matrix

    def input_of(self, signal: np.ndarray, original: np.ndarray, start: int) -> np.ndarray:
        return signal

    def power(self, signal: np.ndarray) -> float:
        return float(signal.var())

    def _gain(self, power_ratio: float) -> float:
        return float(np.sqrt(power_ratio))

    def _noise(self, clips: Clips, index: int) -> np.ndarray:
        samples = self._noise_waveform(clips, index, self.sample_rate)
        return (samples - samples.mean())[:, None]

    def _response(self, clips: Clips, index: int) -> np.ndarray:
        return _from_direct_sound(clips.waveform(index, self.sample_rate))[:, None]


@dataclass(frozen=True)
class MelPowers(Domain):
    """The powers of independent sounds add, so features need not be computed again from audio.

    Pitch features stay as they were.
    """

    pipeline: FeaturePipeline

    @property
    def steps_per_second(self) -> float:
        return 1000 / self.pipeline.options.frame_shift

    def signal_of(self, matrix: np.ndarray) -> np.ndarray:
        cmvn = self.pipeline.cmvn
        return np.exp(cmvn.undo(matrix[:, : len(cmvn.mean)])[:, : self._channels])

    def input_of(self, signal: np.ndarray, original: np.ndarray, start: int) -> np.ndarray:
        cmvn, channels = self.pipeline.cmvn, self._channels
        features = np.zeros((len(signal), len(cmvn.mean)), np.float32)
        features[:, :channels] = np.log(np.maximum(signal, POWER_FLOOR))
        features = cmvn(features)
        features[:, channels:] = 0
        features[start : start + len(original), channels:] = original[:, channels : len(cmvn.mean)]
        return with_deltas(features) if self.pipeline.deltas else features

    def power(self, signal: np.ndarray) -> float:
        return float(signal.mean(axis=0)[-len(self._deemphasis) :] @ self._deemphasis)

    def _gain(self, power_ratio: float) -> float:
        return power_ratio

    def _noise(self, clips: Clips, index: int) -> np.ndarray:
        samples = self._noise_waveform(clips, index, self.pipeline.sample_rate)
        return np.exp(self.pipeline.fbank(samples)[:, : self._channels])

    def _response(self, clips: Clips, index: int) -> np.ndarray:
        """The energy that arrives in each filter, frame after frame."""
        fbank = self.pipeline.fbank
        samples = _from_direct_sound(clips.waveform(index, self.pipeline.sample_rate))
        early = fbank.shift // 2
        frames = np.pad(samples, (early, -(early + len(samples)) % fbank.shift))
        spectra = np.abs(np.fft.rfft(frames.reshape(-1, fbank.shift), fbank.fft_size)) ** 2
        energies = spectra @ fbank.filters / np.maximum(fbank.filters.sum(axis=0), POWER_FLOOR)
        return np.column_stack([spectra.mean(axis=1), energies])[:, -self._channels :]

    @property
    def _channels(self) -> int:
        return self.pipeline.options.num_mel_bins + self.pipeline.options.use_energy

    @cached_property
    def _deemphasis(self) -> np.ndarray:
        """The gains that undo pre-emphasis in each filter, so that an SNR is that of the audio."""
        filters = self.pipeline.fbank.filters
        delay = np.exp(-1j * np.linspace(0, np.pi, len(filters)))
        emphasis = np.abs(1 - self.pipeline.options.preemphasis_coefficient * delay) ** 2
        return np.asarray(filters.sum(axis=0) / np.maximum(emphasis @ filters, POWER_FLOOR))


def _from_direct_sound(response: np.ndarray) -> np.ndarray:
    """Drop an impulse response's delay before the direct sound, which would move the speech."""
    return response[np.abs(response).argmax() :]
