"""Kaldi's three pitch features (Ghahremani et al., ICASSP 2014).

The tracker makes no voicing decision. It finds the smoothest path through the normalised
cross-correlation (NCCF) of each frame, which is flat where the signal is quiet.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from asrkit.config import option
from asrkit.errors import UserError
from asrkit.features import smooth_path
from asrkit.features.deltas import with_deltas

# Kaldi's defaults
_RATE = 4000  # pitch is tracked at this rate
_CUTOFF = 1000
_LAG_ZEROS = 5  # of the filter that interpolates between whole lags
_LAG_STEP = 1.005
_BALLAST = 7000
_SOFT_MIN_F0 = 10
_JUMP_PENALTY = 0.1
_MEAN_CONTEXT = 75  # frames on each side
_SCALES = (2, 2, 10)

_BLOCK = 4096  # of frames, which bounds memory


@dataclass(frozen=True)
class PitchOptions:
    """Pitch"""

    pitch: bool = option(False, "Append Kaldi's three pitch features, as make_fbank_pitch.sh does.")
    min_f0: float = option(50.0, "The lowest pitch to look for, in Hz.", at_least=_SOFT_MIN_F0)
    max_f0: float = option(400.0, "The highest.", at_most=_CUTOFF)
    delta_pitch_noise_stddev: float = option(
        0.0,
        "Deviation of noise added to the change in log pitch; Kaldi's is 0.005.",
        at_least=0,
        at_most=1,
    )

    def __post_init__(self) -> None:
        if self.min_f0 >= self.max_f0:
            raise UserError(f"min-f0 ({self.min_f0:g}) must be below max-f0 ({self.max_f0:g})")


class Pitch:
    """Frame lengths are in milliseconds."""

    def __init__(
        self, options: PitchOptions, rate: int, length: float, shift: float, snip_edges: bool
    ) -> None:
        self._rate, self._snip_edges = rate, snip_edges
        self._noise = options.delta_pitch_noise_stddev
        self._length, self._shift = int(_RATE * length / 1000), int(_RATE * shift / 1000)
        states = np.arange(int(math.log(options.max_f0 / options.min_f0, _LAG_STEP)) + 1)
        self._periods = _LAG_STEP**states / options.max_f0
        self._first_lag = math.ceil(_RATE / options.max_f0 - _LAG_ZEROS / 2)
        self._last_lag = math.floor(_RATE / options.min_f0 + _LAG_ZEROS / 2)
        lags = np.arange(self._first_lag, self._last_lag + 1)[:, None] / _RATE
        self._to_periods = _low_pass(lags - self._periods, _RATE / 2, _LAG_ZEROS) / _RATE

    def __call__(self, samples: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return (count, 3): voicing, log pitch less its local mean, and its change."""
        if not count:
            return np.zeros((0, 3), np.float32)
        nccf, log_pitch = self._track(_downsample(samples, self._rate), count)
        change = with_deltas(log_pitch[:, None])[:, 1]
        features = [
            (1.0001 - nccf) ** 0.15 - 1,
            log_pitch - _local_mean(log_pitch, _probability_of_voicing(nccf)),
            change + self._noise * rng.standard_normal(len(change)),
        ]
        return np.asarray(np.column_stack(features)[:count] * _SCALES, np.float32)

    def _track(self, signal: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Each frame's NCCF at its pitch, and the log of that pitch."""
        frames = self._frames(signal, count)
        blocks = [self._correlate(frames[i : i + _BLOCK]) for i in range(0, len(frames), _BLOCK)]
        products, energies = map(np.concatenate, zip(*blocks, strict=True))
        ballast = _BALLAST * (self._length * signal.var()) ** 2
        path = self._cheapest_path(_ratio(products, np.sqrt(energies + ballast)))
        nccf = (_ratio(products, np.sqrt(energies)) * self._to_periods.T[path]).sum(axis=1)
        return nccf.clip(-1, 1), -np.log(self._periods[path])

    def _frames(self, signal: np.ndarray, at_least: int) -> np.ndarray:
        """Cut a signal into frames, each with what follows it up to the longest lag."""
        span = self._length + self._last_lag
        if self._snip_edges:
            count, first = 1 + (len(signal) - self._length) // self._shift, 0
        else:
            count, first = int(len(signal) / self._shift + 0.5), self._shift // 2 - span // 2
        count = max(count, at_least)
        padded = np.pad(signal, (span, span + max(count * self._shift - len(signal), 0)))
        return sliding_window_view(padded[span + first :], span)[:: self._shift][:count]

    def _correlate(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each frame and lag, the numerator of the NCCF and the square of its denominator."""
        frames = frames - frames[:, : self._length].mean(axis=1, keepdims=True)
        windows = sliding_window_view(frames, self._length, axis=1)
        first, lagged = windows[:, 0], windows[:, self._first_lag :]
        so_far = np.square(frames).cumsum(axis=1)
        energies = so_far[:, self._length - 1 :].copy()  # of the window at each lag from 0
        energies[:, 1:] -= so_far[:, : -self._length]
        products = np.einsum("tw,tlw->tl", first, lagged)
        return products, energies[:, self._first_lag :] * energies[:, :1]

    def _cheapest_path(self, nccf: np.ndarray) -> np.ndarray:
        gains = self._to_periods * (1 - _SOFT_MIN_F0 * self._periods)
        return _viterbi()(nccf @ (gains / (-2 * _JUMP_PENALTY * math.log(_LAG_STEP) ** 2)))


@cache
def _viterbi() -> Callable[[np.ndarray], np.ndarray]:
    try:
        from asrkit.features.smooth_path_compiled import cheapest_path
    except (ImportError, RuntimeError):  # no Numba that works, or nowhere for its cache
        return smooth_path.cheapest_path
    return cheapest_path


def _low_pass(seconds: np.ndarray, cutoff: float, zeros: int) -> np.ndarray:
    """A sinc with this many zeros on each side, under a raised cosine."""
    phase = 2 * cutoff * seconds
    window = np.where(np.abs(phase) < zeros, np.cos(np.pi * phase / (2 * zeros)) ** 2, 0)
    return np.asarray(2 * cutoff * np.sinc(phase) * window)


def _downsample(samples: np.ndarray, rate: int) -> np.ndarray:
    """Downsample with Kaldi's short filter. A sharper one would change the NCCF."""
    reach = math.ceil(rate / (2 * _CUTOFF))
    step = math.gcd(rate, _RATE)  # the outputs fall between the inputs at multiples of this
    offsets = np.arange(-reach, reach + 1) - np.arange(0, _RATE, step)[:, None] / _RATE
    filters = _low_pass(offsets / rate, _CUTOFF, 1) / rate
    windows = sliding_window_view(np.pad(samples, reach), 2 * reach + 1)
    output = np.empty(-(-len(samples) * _RATE // rate))
    for first in range(min(len(filters), len(output))):  # then the phases come round again
        place, phase = divmod(first * rate, _RATE)
        own = windows[place :: rate // step], filters[phase // step]
        output[first :: len(filters)] = np.einsum("nw,w->n", *own)
    return output


def _ratio(numerators: np.ndarray, denominators: np.ndarray) -> np.ndarray:
    return np.asarray(numerators / np.where(denominators > 0, denominators, np.inf))


def _probability_of_voicing(nccf: np.ndarray) -> np.ndarray:
    """Turn the NCCF into a probability of voicing, by the paper's fit to the Keele database."""
    n = np.abs(nccf)
    odds = 4.8 * n - 5.2 + 5.4 * np.exp(7.5 * (n - 1)) - 2 * np.exp(-10 * n)
    return np.asarray(1 / (1 + np.exp(-odds - 4.2 * np.exp(20 * (n - 1)))))


def _local_mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    def local_sum(series: np.ndarray) -> np.ndarray:
        return np.convolve(np.pad(series, _MEAN_CONTEXT), np.ones(2 * _MEAN_CONTEXT + 1), "valid")

    return np.asarray(local_sum(values * weights) / local_sum(weights))
