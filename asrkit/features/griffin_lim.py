"""From filterbanks back to sound, by Griffin and Lim's (1984) search for a consistent phase."""

import numpy as np

from asrkit.errors import UserError
from asrkit.features.fbank import PCM_SCALE, Fbank

_MOMENTUM = 0.9  # Perraudin et al. 2013


def griffin_lim(features: np.ndarray, fbank: Fbank, iterations: int = 50) -> np.ndarray:
    """Return samples, between -1 and 1, whose filterbanks are near these (frames, bins)."""
    options = fbank.options
    if features.shape[1] != options.num_mel_bins + options.use_energy:
        cause = f"{features.shape[1]} features are not {options.num_mel_bins} filterbanks"
        raise UserError(cause, cure="Give the --fbank-config that they were made with.")
    magnitudes = _magnitudes(features[:, int(options.use_energy) :], fbank)
    places = np.arange(len(features))[:, None] * fbank.shift + np.arange(len(fbank.window))
    coverage = np.bincount(places.ravel(), np.tile(fbank.window**2, len(features)))

    def sound_of(phases: np.ndarray) -> np.ndarray:
        spectrum = magnitudes * phases / np.maximum(np.abs(phases), 1e-12)
        frames = np.fft.irfft(spectrum)[:, : len(fbank.window)] * fbank.window
        return np.bincount(places.ravel(), frames.ravel()) / np.maximum(coverage, 0.1)

    earlier = phases = np.exp(2j * np.pi * np.random.default_rng(0).random(magnitudes.shape))
    for _ in range(iterations):
        consistent = np.fft.rfft(sound_of(phases)[places] * fbank.window, fbank.fft_size)
        phases, earlier = consistent + _MOMENTUM * (consistent - earlier), consistent
    return np.asarray((sound_of(phases) / PCM_SCALE).clip(-1, 1), np.float32)


def _magnitudes(log_energies: np.ndarray, fbank: Fbank) -> np.ndarray:
    """Spread each filter's energy over its band, and undo the pre-emphasis."""
    density = np.exp(log_energies, dtype=np.float64) / np.maximum(fbank.filters.sum(axis=0), 1e-3)
    angles = np.linspace(0, np.pi, fbank.fft_size // 2 + 1)
    emphasis = np.abs(1 - fbank.options.preemphasis_coefficient * np.exp(-1j * angles))
    return np.asarray(np.sqrt(density @ fbank.filters.T) / np.maximum(emphasis, 1e-2))
