"""UnivNet's discriminators: of spectrograms at several resolutions, and of waveforms by period."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.parametrizations import weight_norm

from asrkit.config import option
from asrkit.models.vocoder.spectra import Resolution
from asrkit.models.vocoder.univnet import SLOPE


@dataclass(frozen=True)
class DiscriminatorOptions:
    """Discriminators"""

    spectrogram_channels: int = option(
        32, "Channels of the multi-resolution spectrogram discriminator.", at_least=1, at_most=1024
    )
    period_channels: int = option(
        64,
        "Channels of the multi-period discriminator's first layer. Each further one doubles them.",
        at_least=1,
        at_most=256,
    )
    periods: tuple[int, ...] = option(
        (2, 3, 5, 7, 11), "The periods at which it folds a waveform.", at_least=1, at_most=100
    )


class Discriminators(nn.ModuleList):
    def __init__(self, resolutions: Iterable[Resolution], options: DiscriminatorOptions) -> None:
        super().__init__()
        self.extend(_OfSpectrogram(each, options.spectrogram_channels) for each in resolutions)
        self.extend(_OfPeriod(period, options.period_channels) for period in options.periods)

    def forward(self, waveforms: Tensor) -> list[Tensor]:
        """Return each discriminator's (batch, places) scores: 1 for real, 0 for generated."""
        return [discriminator(waveforms).flatten(1) for discriminator in self]


class _OfSpectrogram(nn.Module):
    def __init__(self, resolution: Resolution, width: int) -> None:
        super().__init__()
        self.resolution = resolution
        strided = (_layer(width, width, (3, 9), stride=(1, 2)) for _ in range(3))
        last = _layer(width, width, (3, 3)), _layer(width, 1, (3, 3))
        self.layers = _stack(_layer(1, width, (3, 9)), *strided, *last)

    def forward(self, waveforms: Tensor) -> Tensor:
        return self.layers(self.resolution.magnitudes(waveforms).to(waveforms.dtype)[:, None])


class _OfPeriod(nn.Module):
    def __init__(self, period: int, width: int) -> None:
        super().__init__()
        self.period = period
        widths = 1, width, 2 * width, 4 * width, 8 * width
        strided = (_layer(*sizes, (5, 1), stride=(3, 1)) for sizes in pairwise(widths))
        last = _layer(8 * width, 16 * width, (5, 1)), _layer(16 * width, 1, (3, 1))
        self.layers = _stack(*strided, *last)

    def forward(self, waveforms: Tensor) -> Tensor:
        whole = F.pad(waveforms[:, None], (0, -waveforms.size(1) % self.period), mode="reflect")
        return self.layers(whole.unflatten(2, (-1, self.period)))


def _layer(
    inputs: int, outputs: int, size: tuple[int, int], stride: tuple[int, int] = (1, 1)
) -> nn.Module:
    return weight_norm(nn.Conv2d(inputs, outputs, size, stride, (size[0] // 2, size[1] // 2)))


def _stack(first: nn.Module, *later: nn.Module) -> nn.Sequential:
    return nn.Sequential(first, *(part for each in later for part in (nn.LeakyReLU(SLOPE), each)))
