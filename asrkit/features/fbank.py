"""Kaldi's log mel filterbanks."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from asrkit.config import option
from asrkit.config.limits import MAX_SAMPLE_RATE
from asrkit.errors import UserError
from asrkit.features.pitch import Pitch, PitchOptions

PCM_SCALE = 32768  # Kaldi works on 16-bit sample values
POWER_FLOOR = np.finfo(np.float32).eps
_BLOCK_FRAMES = 512  # bounds memory on long recordings, and stays in the cache
_BAND_FILTERS = 16
_MAX_FRAME_SAMPLES = 32_768


@dataclass(frozen=True)
class FbankOptions(PitchOptions):
    """Filterbanks, with the names of Kaldi's compute-fbank-feats"""

    sample_frequency: float = option(
        16000.0,
        "Sample rate that audio is resampled to, in Hz.",
        at_least=1000,
        at_most=MAX_SAMPLE_RATE,
    )
    num_mel_bins: int = option(80, "Number of mel filters.", at_least=3, at_most=1024)
    frame_length: float = option(
        25.0, "Length of a frame, in milliseconds.", at_least=2, at_most=1000
    )
    frame_shift: float = option(
        10.0, "Step between frames, in milliseconds.", at_least=1, at_most=1000
    )
    low_freq: float = option(20.0, "Lower edge of the filters, in Hz.", at_least=0)
    high_freq: float = option(
        0.0, "Upper edge of the filters, in Hz; if 0 or less, an offset from Nyquist."
    )
    dither: float = option(
        0.0, "Standard deviation of the dither, in 16-bit steps.", at_least=0, at_most=PCM_SCALE
    )
    preemphasis_coefficient: float = option(
        0.97, "Pre-emphasis coefficient; 0 is none.", at_least=0, at_most=1
    )
    remove_dc_offset: bool = option(True, "Subtract each frame's mean.")
    window_type: Literal["povey", "hamming", "hanning", "blackman", "rectangular"] = option(
        "povey", "The analysis window."
    )
    snip_edges: bool = option(True, "Keep only whole frames; otherwise mirror the edges.")
    use_energy: bool = option(False, "Put the frame's log energy first.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sample_frequency * self.frame_length / 1000 > _MAX_FRAME_SAMPLES:
            cause = f"a frame may have at most {_MAX_FRAME_SAMPLES:,} samples"
            raise UserError(cause, cure="Lower frame-length or sample-frequency.")


class Fbank:
    def __init__(self, options: FbankOptions) -> None:
        self.options = options
        self._length = int(options.sample_frequency * options.frame_length / 1000)
        self.shift = int(options.sample_frequency * options.frame_shift / 1000)
        self.fft_size = 1 << (self._length - 1).bit_length()
        self.window = _window(options.window_type, self._length).astype(np.float32)
        self.filters = _mel_filters(options, self.fft_size).astype(np.float32)
        self._padded_window = np.pad(self.window, (0, self.fft_size - self._length))
        self._bands = _bands(self.filters * self.fft_size)
        framing = options.frame_length, options.frame_shift, options.snip_edges
        rate = round(options.sample_frequency)
        self._pitch = Pitch(options, rate, *framing) if options.pitch else None

    def __call__(self, samples: np.ndarray, seed: int = 0) -> np.ndarray:
        """Turn samples between -1 and 1 into (frames, size). The seed is for dither and noise."""
        frames = self._frames(np.multiply(samples, PCM_SCALE, dtype=np.float32))
        rng = np.random.default_rng(seed)
        starts = range(0, max(len(frames), 1), _BLOCK_FRAMES)
        bins = np.concatenate([self._log_mel(frames[i : i + _BLOCK_FRAMES], rng) for i in starts])
        return np.hstack([bins, self._pitch(samples, len(bins), rng)]) if self._pitch else bins

    def frames_in(self, samples: np.ndarray | int) -> np.ndarray:
        """How many frames each of these numbers of samples gives."""
        extra = self.shift - self._length if self.options.snip_edges else self.shift // 2
        return np.asarray(np.maximum((samples + extra) // self.shift, 0))

    @property
    def margin(self) -> int:
        """Samples before the first frame's own `shift` samples, which lie around its centre."""
        return max(self._length - self.shift, 0) // 2 if self.options.snip_edges else 0

    def _frames(self, samples: np.ndarray) -> np.ndarray:
        if not (count := int(self.frames_in(len(samples)))):
            return np.zeros((0, self._length), np.float32)
        if not self.options.snip_edges:
            first = self._length + self.shift // 2 - self._length // 2
            samples = np.pad(samples, self._length, mode="symmetric")[first:]
        # A view, made directly: sliding_window_view takes a tenth as long as the features.
        strides = self.shift * samples.itemsize, samples.itemsize
        return np.ndarray((count, self._length), samples.dtype, samples, strides=strides)

    def _log_mel(self, frames: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        options = self.options
        if options.dither:
            frames = frames + options.dither * rng.standard_normal(frames.shape, np.float32)
        # Whole rows of one block: NumPy is several times slower on anything else.
        block = np.zeros((len(frames), self.fft_size), np.float32)
        block[:, : self._length] = frames
        if options.remove_dc_offset:
            block -= np.einsum("ij->i", block)[:, None] / self._length
        energy = (block[:, : self._length] ** 2).sum(axis=1) if options.use_energy else None
        _emphasise(block, options.preemphasis_coefficient)
        block *= self._padded_window
        spectrum = np.fft.rfft(block, norm="ortho")  # unscaled, NumPy would work in float64
        power = np.abs(spectrum)
        power *= power
        energies = np.concatenate([power[:, reach] @ filters for reach, filters in self._bands], 1)
        if energy is not None:
            energies = np.column_stack([energy, energies])
        features: np.ndarray = np.log(np.maximum(energies, POWER_FLOOR), dtype=np.float32)
        return features


def _emphasise(frames: np.ndarray, coefficient: float) -> None:
    """Apply pre-emphasis. As in Kaldi, a frame's first sample is its own predecessor."""
    first, samples = frames[:, 0] - coefficient * frames[:, 0], frames.reshape(-1)
    samples[1:] -= coefficient * samples[:-1]
    frames[:, 0] = first


def _window(kind: str, length: int) -> np.ndarray:
    if kind == "povey":
        return np.hanning(length) ** 0.85
    shapes = {"hamming": np.hamming, "hanning": np.hanning, "blackman": np.blackman}
    return shapes[kind](length) if kind in shapes else np.ones(length)


def _mel(hertz: np.ndarray | float) -> np.ndarray:
    return np.asarray(1127 * np.log1p(hertz / 700))


def _mel_filters(options: FbankOptions, fft_size: int) -> np.ndarray:
    """Return triangles, evenly spaced in mel, as (FFT bins, filters)."""
    nyquist = options.sample_frequency / 2
    high = options.high_freq if options.high_freq > 0 else nyquist + options.high_freq
    if not options.low_freq < high <= nyquist:
        cause = f"filters from {options.low_freq:g} to {high:g} Hz do not fit under {nyquist:g} Hz"
        raise UserError(cause, cure="Change low-freq, high-freq or sample-frequency.")
    edges = np.linspace(_mel(options.low_freq), _mel(high), options.num_mel_bins + 2)
    mels = _mel(np.linspace(0, nyquist, fft_size // 2 + 1))
    distance = np.abs(mels[:, None] - edges[None, 1:-1]) / (edges[1] - edges[0])
    return np.asarray(np.maximum(1 - distance, 0))


def _bands(filters: np.ndarray) -> list[tuple[slice, np.ndarray]]:
    """Group neighbouring filters with the FFT bins they reach: the matrix is mostly zeros."""
    bands = []
    for group in np.split(filters, range(_BAND_FILTERS, filters.shape[1], _BAND_FILTERS), axis=1):
        reached = np.asarray(group.any(axis=1))
        reach = slice(reached.argmax(), len(reached) - reached[::-1].argmax())
        bands.append((reach, group[reach].copy()))
    return bands
