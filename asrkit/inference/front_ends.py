"""A model's features in torch, so that they can be part of an exported graph."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from asrkit.errors import UserError, some
from asrkit.features import transforms
from asrkit.features.fbank import PCM_SCALE, POWER_FLOOR, Fbank, FbankOptions
from asrkit.features.pipeline import FeaturePipeline
from asrkit.features.preprocess import Preprocess


class _FrontEnd(nn.Module):
    """Maps an input and its lengths to the encoder's input and lengths, through mel powers."""

    filters: Tensor
    mean: Tensor
    deviation: Tensor

    def __init__(
        self, pipeline: FeaturePipeline, preprocess: Preprocess, filters: np.ndarray
    ) -> None:
        super().__init__()
        options = pipeline.options
        _refuse(
            {"deltas": pipeline.deltas, "pitch": options.pitch, "--use-energy": options.use_energy}
        )
        self._transforms = preprocess.without_augmentation().transforms
        for name, values in {"filters": filters, **vars(pipeline.cmvn)}.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32))

    def normalized(self, powers: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        energies = (powers @ self.filters).clamp(min=float(POWER_FLOOR)).log()
        x = (energies - self.mean) / self.deviation
        valid = (torch.arange(x.size(1)) < lengths[:, None])[..., None]
        for transform in self._transforms:
            x = _transformed(x, valid, transform)
        return x * valid, lengths


class FromWaveforms(_FrontEnd):
    """All of a frame's way to its spectrum is linear, and so one convolution."""

    kernel: Tensor

    def __init__(self, pipeline: FeaturePipeline, preprocess: Preprocess) -> None:
        fbank, options = pipeline.fbank, pipeline.options
        _refuse({"--snip-edges=false": not options.snip_edges})
        super().__init__(pipeline, preprocess, fbank.filters)
        self._shift, self._length = fbank.shift, len(fbank.window)
        impulses = PCM_SCALE * (np.eye(self._length) - options.remove_dc_offset / self._length)
        impulses -= options.preemphasis_coefficient * np.hstack([impulses[:, :1], impulses[:, :-1]])
        spectra = np.fft.rfft(impulses * fbank.window, fbank.fft_size).T
        kernel = np.vstack([spectra.real, spectra.imag])
        self.register_buffer("kernel", torch.tensor(kernel).float())

    def forward(self, waveforms: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        parts = F.conv1d(waveforms[:, None], self.kernel[:, None], stride=self._shift).square()
        powers = torch.add(*parts.chunk(2, dim=1)).transpose(1, 2)
        frames = (lengths - self._length + self._shift).clamp(min=0) // self._shift
        return self.normalized(powers, frames)


class FromOtherFilterbanks(_FrontEnd):
    """Takes the log mel energies of samples within ±1, and builds each of our filters from them."""

    def __init__(
        self, pipeline: FeaturePipeline, preprocess: Preprocess, given: FbankOptions
    ) -> None:
        own = pipeline.options
        _refuse(
            {
                "--frame-shift": own.frame_shift != given.frame_shift,
                "--frame-length": own.frame_length != given.frame_length,
            }
        )
        hertz = np.linspace(0, given.sample_frequency / 2, Fbank(given).fft_size // 2 + 1)
        ours, theirs = _responses(pipeline.fbank, hertz), _responses(Fbank(given), hertz)
        mixture = np.stack([_local_fit(theirs, each) for each in ours.T], axis=1)
        # Each then gives white noise its own power again, also where it reaches past theirs.
        mixture *= ours.sum(axis=0) / np.maximum(theirs.sum(axis=0) @ mixture, 1e-20)
        super().__init__(pipeline, preprocess, PCM_SCALE**2 * mixture)
        # Unless it snips the edges, its first frame reaches back before the sound.
        self.skipped_frames = int(own.snip_edges and not given.snip_edges)

    def forward(self, energies: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        powers = energies[:, self.skipped_frames :].exp()
        return self.normalized(powers, (lengths - self.skipped_frames).clamp(min=0))


def _local_fit(filters: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Weights of the filters that lie mostly under the wanted one. Others would let peaks in."""
    inside = filters[wanted > 0].sum(axis=0) / filters.sum(axis=0)
    near, weights = inside > inside.max() / 2, np.zeros(filters.shape[1])
    weights[near] = np.linalg.lstsq(filters[:, near], wanted, rcond=None)[0].clip(min=0)
    return weights


def _responses(fbank: Fbank, hertz: np.ndarray) -> np.ndarray:
    """(frequencies, filters): the energy that each filter gets of a sound's power there."""
    options, angles = fbank.options, np.linspace(0, np.pi, len(fbank.filters))
    emphasis = np.abs(1 - options.preemphasis_coefficient * np.exp(-1j * angles)) ** 2
    gains = fbank.filters.T * emphasis * np.square(fbank.window).sum() * fbank.fft_size
    own_hertz = np.linspace(0, options.sample_frequency / 2, len(angles))
    return np.stack([np.interp(hertz, own_hertz, each, right=0) for each in gains], axis=1)


def _transformed(x: Tensor, valid: Tensor, transform: transforms.Transform) -> Tensor:
    """What the transform does to each row's `valid` frames."""
    counts = valid.sum(dim=1, keepdim=True).clamp(min=1)

    def mean_of(values: Tensor) -> Tensor:
        return (values * valid).sum(dim=1, keepdim=True) / counts

    def level_of_loudest(frames: Tensor) -> Tensor:
        levels = x.mean(dim=2, keepdim=True).masked_fill(~valid, -1e4).sort(1, descending=True)[0]
        return (levels * (torch.arange(x.size(1))[:, None] < frames)).sum(1, keepdim=True) / frames

    match transform:
        case transforms.UtteranceCmvn(norm_means=centres, norm_vars=scales):
            deviation = mean_of((x - mean_of(x)).square()).sqrt().clamp(min=1e-5)
            return (x - mean_of(x) if centres else x) / (deviation if scales else 1)
        case transforms.UtteranceLevel(level=level):
            return x + level - level_of_loudest((counts // 3).clamp(min=1))
        case transforms.PeakLevel(frames=frames, level=level, floor=floor):
            return (x + level - level_of_loudest(counts.clamp(max=frames))).clamp(min=floor)
        case transforms.Floor(floor=floor):
            return x.clamp(min=floor)
        case transforms.CepstralSmoothing(n_ceps=kept):
            basis = transforms.cosine_basis(int(x.size(2)))[:kept]
            return x @ torch.from_numpy(basis.T @ basis)
    raise UserError(f"the transform {type(transform).__name__} cannot be exported")


def _refuse(faults: dict[str, bool]) -> None:
    if found := [name for name, is_there in faults.items() if is_there]:
        cause = f"a graph cannot compute features with this model's {some(found)}"
        raise UserError(cause, cure="Train it without, or export ONNX that takes features.")


class WithFrontEnd(nn.Module):
    def __init__(self, front_end: nn.Module, network: nn.Module) -> None:
        super().__init__()
        self.front_end, self.network = front_end, network

    def forward(self, given: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        return self.network(*self.front_end(given, lengths))
