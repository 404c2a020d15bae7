"""Audio to check an export on, where its user gives none."""

import numpy as np

from asrkit.audio.waveforms import resample
from asrkit.features.griffin_lim import griffin_lim
from asrkit.features.transforms import cosine_basis
from asrkit.inference.model import LoadedModel

_SYLLABLES_PER_SECOND, _CEPSTRA = 10, 10
_PITCH, _VOICING = (90, 250), 0.8  # in Hz; and the feedback of the comb filter that gives it


def babble(model: LoadedModel, seconds: float, spread: float = 1.5) -> np.ndarray:
    """At the model's sample rate: a spectrum that moves about its training speech's mean."""
    rng, pipeline = np.random.default_rng(round(100 * seconds)), model.description.feature_pipeline
    if pipeline is None:
        return rng.normal(0, 0.1, round(seconds * model.sample_rate)).astype(np.float32)
    bins, knots = pipeline.options.num_mel_bins, round(seconds * _SYLLABLES_PER_SECOND) + 1
    orders = np.arange(1, min(bins, _CEPSTRA) + 1)
    basis = cosine_basis(bins)[:_CEPSTRA] * np.sqrt(bins) / orders[:, None]
    times = np.linspace(0, knots - 1, round(1000 * seconds / pipeline.options.frame_shift))
    cepstra = [
        np.interp(times, np.arange(knots), rng.uniform(-spread, spread, knots)) for _ in basis
    ]
    samples = griffin_lim(pipeline.cmvn.undo(np.stack(cepstra, axis=1) @ basis), pipeline.fbank, 3)
    hertz = np.fft.rfftfreq(len(samples), 1 / pipeline.sample_rate)
    delays = 2j * np.pi * hertz / rng.uniform(*_PITCH)
    harmonics = np.sqrt(1 - _VOICING**2) / (1 - _VOICING * np.exp(-delays))
    samples = np.fft.irfft(np.fft.rfft(samples) * harmonics).astype(np.float32)
    return resample(samples, pipeline.sample_rate, model.sample_rate)
