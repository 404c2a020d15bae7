"""Spectrograms at several resolutions, and the loss between two sets of them."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from asrkit.models.layers import at_least_float32

_WINDOW_AND_SHIFT_SECONDS = (0.025, 0.005), (0.05, 0.01), (0.01, 0.002)
_POWER_FLOOR = 1e-7


class Resolution(NamedTuple):
    window: int
    shift: int

    def magnitudes(self, waveforms: Tensor) -> Tensor:
        """Map (batch, samples) to STFT magnitudes (batch, bins, frames), in float32 or better."""
        waveforms, size = at_least_float32(waveforms), 1 << (self.window - 1).bit_length()
        window = torch.hann_window(self.window, dtype=waveforms.dtype, device=waveforms.device)
        spectra = torch.stft(
            waveforms,
            size,
            self.shift,
            self.window,
            window,
            pad_mode="constant",
            return_complex=True,
        )
        return (spectra.real.square() + spectra.imag.square() + _POWER_FLOOR).sqrt()


def resolutions_at(sample_rate: int) -> list[Resolution]:
    return [
        Resolution(*(round(s * sample_rate) for s in pair)) for pair in _WINDOW_AND_SHIFT_SECONDS
    ]


def stft_loss(made: Tensor, real: Tensor, resolutions: Sequence[Resolution]) -> Tensor:
    """Spectral convergence plus the distance of the log magnitudes (Yamamoto et al. 2020).

    It is taken for each row alone, so that it does not depend on what shares a batch.
    """
    losses = []
    for resolution in resolutions:
        ours, theirs = (resolution.magnitudes(each).flatten(1) for each in (made, real))
        convergence = (ours - theirs).norm(dim=1) / theirs.norm(dim=1)
        losses.append(convergence + (ours.log() - theirs.log()).abs().mean(dim=1))
    return torch.stack(losses).mean(dim=0)
