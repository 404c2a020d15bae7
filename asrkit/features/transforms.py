"""SpecAugment and other transforms of one utterance's (frames, bins) features.

A transform draws from the generator that it is handed and never changes its input.
"""

from dataclasses import dataclass
from functools import cache
from typing import ClassVar

import numpy as np

from asrkit.config import option


@dataclass(frozen=True)
class Transform:
    training_only: ClassVar[bool] = True
    keeps_time: ClassVar[bool] = True
    needs_whole_utterance: ClassVar[bool] = False  # in decoding

    def __call__(self, features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return features


@dataclass(frozen=True)
class Identity(Transform):
    """Change nothing: for a recipe that must name some preprocess-conf."""


@dataclass(frozen=True)
class UtteranceCmvn(Transform):
    """Normalise each utterance by its own statistics, in decoding too."""

    training_only: ClassVar[bool] = False
    needs_whole_utterance: ClassVar[bool] = True
    norm_means: bool = option(True, "Subtract the utterance's mean.")
    norm_vars: bool = option(False, "Divide by the utterance's standard deviation.")

    def __call__(self, features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self.norm_means:
            features = features - features.mean(axis=0)
        if self.norm_vars:
            features = features / np.maximum(features.std(axis=0), 1e-5)
        return features


@dataclass(frozen=True)
class UtteranceLevel(Transform):
    """Bring each utterance's loudest third to one level, in decoding too.

    Unlike utterance_cmvn it keeps the spectrum's shape, which in a short utterance is its words.
    """

    training_only: ClassVar[bool] = False
    needs_whole_utterance: ClassVar[bool] = True
    level: float = option(
        1.0, "Level of the loudest third, in standard deviations of the features."
    )

    def __call__(self, features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        loudest = np.sort(features.mean(axis=1))[-max(1, len(features) // 3) :]
        return np.asarray(features + (self.level - float(loudest.mean())))


@dataclass(frozen=True)
class PeakLevel(Transform):
    """Bring each utterance's loudest frames to one level and raise the quietest, in decoding too.

    Unlike utterance_level it does not change with the amount of silence around the speech.
    """

    training_only: ClassVar[bool] = False
    needs_whole_utterance: ClassVar[bool] = True
    frames: int = option(50, "How many of the loudest frames are averaged.", at_least=1)
    level: float = option(
        1.15, "Level of the loudest frames, in standard deviations of the features."
    )
    floor: float = option(-1.8, "Lower values, as in digital silence, are raised to this.")

    def __call__(self, features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        loudest = np.sort(features.mean(axis=1))[-self.frames :]
        return np.asarray(np.maximum(features + (self.level - float(loudest.mean())), self.floor))


@dataclass(frozen=True)
class Floor(Transform):
    """Raise the lowest values, as in digital silence, in decoding too. It suits live speech."""

    training_only: ClassVar[bool] = False
    floor: float = option(-2.0, "Lower values are raised to this, in standard deviations.")

    def __call__(self, features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.maximum(features, self.floor)


@dataclass(frozen=True)
class Gain(Transform):
    """Make the utterance louder or quieter, for a model that cannot normalise its level."""

    max_change: float = option(0.5, "The largest change, in the features' units.", at_least=0)

    def __call__(self, features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return features + rng.uniform(-self.max_change, self.max_change)


@dataclass(frozen=True)
class CepstralSmoothing(Transform):
    """Keep the spectrum's envelope and drop the voice's harmonics, in decoding too."""

    training_only: ClassVar[bool] = False
    n_ceps: int = option(14, "How many of the lowest cepstra are kept.", at_least=1)

    def __call__(self, features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        basis = cosine_basis(features.shape[1])[: self.n_ceps]
        return np.asarray(features @ basis.T @ basis)


@dataclass(frozen=True)
class TimeWarp(Transform):
    """Move one frame earlier or later, stretching what lies on either side."""

    keeps_time: ClassVar[bool] = False
    max_time_warp: int = option(80, "The furthest move, in frames.", at_least=0)

    def __call__(self, features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        reach, last = self.max_time_warp, len(features) - 1
        if last <= 2 * reach + 1:
            return features
        anchor = int(rng.integers(reach + 1, last - reach))
        moved = anchor + int(rng.integers(-reach, reach + 1))
        return _rows_at(
            features, np.interp(np.arange(last + 1), [0, moved, last], [0, anchor, last])
        )


@dataclass(frozen=True)
class TimeStretch(Transform):
    """Change the tempo by a random factor."""

    keeps_time: ClassVar[bool] = False
    max_change: float = option(
        0.15, "The largest relative change of tempo.", at_least=0, at_most=0.5
    )

    def __call__(self, features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        frames = round(len(features) * (1 + rng.uniform(-self.max_change, self.max_change)))
        return _rows_at(features, np.linspace(0, len(features) - 1, max(frames, 1)))


@dataclass(frozen=True)
class TimeJitter(Transform):
    """Give each short stretch a tempo of its own, keeping the utterance's length."""

    keeps_time: ClassVar[bool] = False
    span: int = option(25, "Length of a stretch with one tempo, in frames.", at_least=1)
    max_change: float = option(
        0.35, "The largest change of a tempo's logarithm.", at_least=0, at_most=1
    )

    def __call__(self, features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        frames, stretches = len(features), max(2, len(features) // self.span)
        lengths = np.exp(rng.uniform(-self.max_change, self.max_change, stretches))
        ends = np.cumsum([0, *lengths]) / lengths.sum()
        sources = np.linspace(0, frames - 1, stretches + 1)
        return _rows_at(features, np.interp(np.linspace(0, 1, frames), ends, sources))


@dataclass(frozen=True)
class ShortenPauses(Transform):
    """Cut the middle out of long pauses, which cost as much time as speech and teach less."""

    keeps_time: ClassVar[bool] = False
    probability: float = option(
        0.85, "Share of the utterances whose pauses are shortened.", at_least=0, at_most=1
    )
    margin: int = option(
        8, "Frames of a pause that stay on either side of speech.", at_least=0, at_most=1000
    )
    threshold: float = option(
        0.45,
        "Speech is louder than this, from 0 at the utterance's background to 1 at its peaks.",
        at_least=0,
        at_most=1,
    )

    def __call__(self, features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if rng.random() >= self.probability:
            return features
        levels = features.mean(axis=1)
        background, peaks = np.percentile(levels, [10, 95])
        is_loud = levels > background + self.threshold * (peaks - background)
        near = np.convolve(np.pad(is_loud, self.margin), np.ones(2 * self.margin + 1), "valid")
        return features[near > 0] if near.any() else features


@dataclass(frozen=True)
class FreqStretch(Transform):
    """Scale the frequency axis by a random factor, as another vocal tract would."""

    max_change: float = option(
        0.08, "The largest relative change of scale.", at_least=0, at_most=0.5
    )

    def __call__(self, features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        factor = 1 + rng.uniform(-self.max_change, self.max_change)
        return _rows_at(features.T, np.arange(features.shape[1]) * factor).T


@dataclass(frozen=True)
class FreqJitter(Transform):
    """Move each region of the spectrum up or down on its own, and with it the formants."""

    max_shift: float = option(1.5, "The furthest move, in bins.", at_least=0)
    knots: int = option(5, "Moves are drawn at so many frequencies.", at_least=2, at_most=1024)

    def __call__(self, features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        bins = features.shape[1]
        shifts = _random_curve(bins, self.knots, self.max_shift, rng)
        return _rows_at(features.T, np.arange(bins) + shifts).T


@dataclass(frozen=True)
class FreqGain(Transform):
    """Raise or lower each region of the spectrum, as another microphone would."""

    max_change: float = option(0.3, "The largest change, in the features' units.", at_least=0)
    knots: int = option(6, "Changes are drawn at so many frequencies.", at_least=2, at_most=1024)

    def __call__(self, features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        gains = _random_curve(features.shape[1], self.knots, self.max_change, rng)
        return np.asarray(features + gains.astype(features.dtype))


@dataclass(frozen=True)
class FreqContrast(Transform):
    """Widen or narrow each region of the spectrum about zero. It belongs after normalisation."""

    max_change: float = option(0.3, "The largest logarithm of a factor.", at_least=0, at_most=1)
    knots: int = option(4, "Factors are drawn at so many frequencies.", at_least=2, at_most=1024)

    def __call__(self, features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        factors = np.exp(_random_curve(features.shape[1], self.knots, self.max_change, rng))
        return np.asarray(features * factors.astype(features.dtype))


@dataclass(frozen=True)
class _Mask(Transform):
    n_mask: int = option(2, "How many masks.", at_least=0, at_most=1000)
    replace_with_zero: bool = option(True, "Fill with zero; otherwise with the mean.")

    def _mask_rows(self, matrix: np.ndarray, limit: int, rng: np.random.Generator) -> np.ndarray:
        fill = 0 if self.replace_with_zero else matrix.mean()
        masked = matrix.copy(order="K")
        for width in rng.integers(max(limit, 1), size=self.n_mask):
            if width < len(matrix):
                start = rng.integers(len(matrix) - width + 1)
                masked[start : start + width] = fill
        return masked


@dataclass(frozen=True)
class FreqMask(_Mask):
    """Hide bands of frequencies."""

    F: int = option(30, "A mask is narrower than this many bins.", at_least=0)

    def __call__(self, features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self._mask_rows(features.T, self.F, rng).T


@dataclass(frozen=True)
class TimeMask(_Mask):
    """Hide stretches of time."""

    T: int = option(40, "A mask is shorter than this many frames.", at_least=0)
    max_share: float = option(
        1.0, "A mask is shorter than this share of the utterance.", at_least=0, at_most=1
    )

    def __call__(self, features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self._mask_rows(features, min(self.T, int(self.max_share * len(features))), rng)


def _rows_at(matrix: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Interpolate linearly between rows."""
    positions = positions.clip(0, len(matrix) - 1)
    below = positions.astype(int)
    above = np.minimum(below + 1, len(matrix) - 1)
    share = (positions - below).astype(matrix.dtype)[:, None]
    return np.asarray(matrix[below] * (1 - share) + matrix[above] * share)


def _random_curve(points: int, knots: int, reach: float, rng: np.random.Generator) -> np.ndarray:
    """A broken line through evenly spaced knots, each within `reach` of zero."""
    heights = rng.uniform(-reach, reach, knots)
    return np.interp(np.linspace(0, knots - 1, points), np.arange(knots), heights)


@cache
def cosine_basis(bins: int) -> np.ndarray:
    """The orthonormal DCT-II, a row for each cepstrum."""
    rows = np.cos(np.pi / bins * np.outer(np.arange(bins), np.arange(bins) + 0.5))
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True), np.float32)


TRANSFORMS: dict[str, type[Transform]] = {
    "identity": Identity,
    "utterance_cmvn": UtteranceCmvn,
    "utterance_level": UtteranceLevel,
    "peak_level": PeakLevel,
    "floor": Floor,
    "gain": Gain,
    "cepstral_smoothing": CepstralSmoothing,
    "time_warp": TimeWarp,
    "time_stretch": TimeStretch,
    "time_jitter": TimeJitter,
    "shorten_pauses": ShortenPauses,
    "freq_stretch": FreqStretch,
    "freq_jitter": FreqJitter,
    "freq_gain": FreqGain,
    "freq_contrast": FreqContrast,
    "freq_mask": FreqMask,
    "time_mask": TimeMask,
}
