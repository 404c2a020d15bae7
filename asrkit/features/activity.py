"""Where a recording holds speech, and where any sound at all, frame by frame."""

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view

from asrkit.features import vad
from asrkit.features.fbank import Fbank, FbankOptions

FRAME_SECONDS = vad.FRAME_SAMPLES / vad.SAMPLE_RATE
SECOND = round(1 / FRAME_SECONDS)  # in frames
_BANDS = 16
LIKELY, SURE = 0.5, 0.8  # probabilities of speech
_DECIBELS = 10 / np.log(10)  # in a unit of log power
_STANDS_OUT, _MASKED = 10, 40  # dB over the background; dB under a frame's loudest band


class Activity:
    """The detector's verdict and the spectrum of each frame that has been fed and not dropped."""

    def __init__(self, sample_rate: int, detects: bool = True) -> None:
        self.probabilities = np.zeros(0, np.float32)
        self.spectra = np.zeros((0, _BANDS), np.float32)  # in dB above one step of 16 bits
        self._detector = vad.VoiceActivityDetector() if detects else _no_speech
        self._resampler = soxr.ResampleStream(sample_rate, vad.SAMPLE_RATE, 1, dtype="float32")
        length = 1000 * FRAME_SECONDS
        options = FbankOptions(num_mel_bins=_BANDS, frame_length=length, frame_shift=length)
        self._fbank = Fbank(options)
        self._rest = np.zeros(0, np.float32)
        self._sure_frames = 0

    def __len__(self) -> int:
        return len(self.probabilities)

    def feed(self, samples: np.ndarray, last: bool = False) -> None:
        """Take the next samples. What is left over of a frame at the end is not judged."""
        samples = np.concatenate([self._rest, self._resampler.resample_chunk(samples, last=last)])
        whole, self._rest = np.split(samples, [len(samples) - len(samples) % vad.FRAME_SAMPLES])
        if len(whole):
            probabilities = self._detector(whole.reshape(-1, vad.FRAME_SAMPLES))
            self._sure_frames += int((probabilities > SURE).sum())
            self.probabilities = np.concatenate([self.probabilities, probabilities])
            self.spectra = np.vstack([self.spectra, np.maximum(_DECIBELS * self._fbank(whole), 0)])

    def drop(self, frames: int) -> None:
        self.probabilities, self.spectra = self.probabilities[frames:], self.spectra[frames:]

    @property
    def has_detected_speech(self) -> bool:
        """Whether the detector has been sure of a second of speech. Until then it has no say."""
        return self._sure_frames >= SECOND

    def speech(self) -> np.ndarray:
        """The probability that each frame holds speech."""
        return self.probabilities if self.has_detected_speech else self.sounds().astype(np.float32)

    def sounds(self) -> np.ndarray:
        """Which frames hold more than silence or steady noise, be it speech or not."""
        powers = 10 ** (self.spectra.astype(float) / 10)
        pairs = powers.reshape(len(powers), -1, 2).sum(axis=2)  # narrow bands flicker in noise
        levels = 10 * np.log10(smoothed(pairs, 3))
        levels = np.maximum(levels, levels.max(axis=1, keepdims=True) - _MASKED)
        stands_out = (levels - _background(levels)).max(axis=1) > _STANDS_OUT
        return np.asarray(stands_out | (smoothed(self.probabilities, SECOND // 2) > LIKELY))


def _no_speech(frames: np.ndarray) -> np.ndarray:
    return np.zeros(len(frames), np.float32)


def holds_speech(samples: np.ndarray, sample_rate: int) -> bool:
    """Detect speech afresh and at full volume, since a quiet voice after a loud one is missed."""
    activity = Activity(sample_rate)
    activity.feed(samples / np.abs(samples).max(), last=True)
    return is_spoken(activity.probabilities)


def is_spoken(probabilities: np.ndarray) -> bool:
    """Whether speech is likely for as long as a short syllable."""
    return any(end - start >= SECOND // 10 for start, end in runs(probabilities > LIKELY))


def around(values: np.ndarray, frames: int) -> np.ndarray:
    """Return a window of so many frames around each frame, along a new last axis."""
    edges = [(frames // 2, (frames - 1) // 2), *[(0, 0)] * (values.ndim - 1)]
    return sliding_window_view(np.pad(values, edges, "reflect"), frames, axis=0)


def smoothed(values: np.ndarray, frames: int) -> np.ndarray:
    return np.asarray(around(values, frames).mean(axis=-1))


def runs(mask: np.ndarray) -> list[list[int]]:
    """The start and end of each run of true values."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2).tolist()


def _background(levels: np.ndarray) -> np.ndarray:
    """Estimate background levels by a morphological opening, which drops peaks under a second."""
    width = min(SECOND, len(levels))
    lowest = sliding_window_view(levels, width, axis=0).min(axis=-1)
    padded = np.pad(lowest, ((width - 1, width - 1), (0, 0)), "edge")
    return np.asarray(sliding_window_view(padded, width, axis=0).max(axis=-1))
