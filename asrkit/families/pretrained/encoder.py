"""A wav2vec 2.0, HuBERT or WavLM network of transformers', as an encoder of waveforms."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from asrkit.config import option
from asrkit.errors import UserError
from asrkit.families.hybrid.model import HybridOptions
from asrkit.families.pretrained.architecture import Architecture
from asrkit.models.encoders.input_layers import shrunk
from asrkit.models.encoders.interface import Encoder
from asrkit.models.layers import at_least_float32
from asrkit.models.padding import Encoded, Padding

_MASK_FRAMES = 10  # as in their pretraining


@dataclass(frozen=True)
class FineTuningOptions(HybridOptions):
    """Fine-tuning a pretrained model"""

    pretrained_model: str | None = option(
        None,
        "The wav2vec 2.0, HuBERT or WavLM model to fine-tune: a folder, or NAME or "
        "NAME@REVISION on the hub.",
    )
    pretrained_frozen_layers: int = option(
        0,
        "How many of the pretrained model's lowest layers stay frozen, as its convolutions do.",
        at_least=0,
    )
    pretrained_mask_share: float = option(
        0.05,
        "The share of a pretrained model's frames that time masking hides in training.",
        at_least=0,
        at_most=0.9,
    )

    def __post_init__(self) -> None:
        if not self.pretrained_model:
            raise UserError("model-module: pretrained and pretrained-model go together")
        if self.mtlalpha < 1:
            raise UserError("a pretrained model is tuned by CTC alone, with mtlalpha: 1")


class PretrainedEncoder(Encoder):
    """Takes (rows, samples, 1). Each row's output is what it would be alone.

    That is why the network's parts are called one by one: its own forward pass lets padding into
    the statistics of the first convolution.
    """

    def __init__(
        self, architecture: Architecture, tuning: FineTuningOptions, network: Any = None
    ) -> None:
        network = network or architecture.build()
        super().__init__(input_size=1, width=network.config.hidden_size)
        self.network = network
        self.normalizes = architecture.normalizes
        self.sample_rate = architecture.sample_rate
        self.mask_share = tuning.pretrained_mask_share
        config = self.network.config
        self._steps = list(zip(config.conv_kernel, config.conv_stride, strict=True))
        self._freeze(tuning.pretrained_frozen_layers)

    def output_lengths(self, lengths: Tensor) -> Tensor:
        return shrunk(lengths, self._steps).clamp(min=0)

    def forward(self, features: Tensor, lengths: Tensor) -> Encoded:
        with torch.no_grad():
            x = self._convolve(features.mT, lengths).mT
        padding = Padding(self.output_lengths(lengths), like=x)
        projected = self.network.feature_projection(x)
        x = projected[0] if isinstance(projected, tuple) else projected  # HuBERT's is bare
        if self.training and self.mask_share:
            x = self._mask(x)
        return Encoded(self.network.encoder(x, attention_mask=padding.valid)[0], padding)

    def _convolve(self, x: Tensor, lengths: Tensor) -> Tensor:
        if self.normalizes:
            x = _standardize(x.clone(), lengths, eps=1e-7)
        first, *others = self.network.feature_extractor.conv_layers
        if isinstance(norm := first.layer_norm, nn.GroupNorm):
            kernel, stride = self._steps[0]
            x = _standardize(first.conv(x), (lengths - kernel) // stride + 1, norm.eps)
            x = first.activation(x.mul_(norm.weight[:, None]).add_(norm.bias[:, None]))
        else:
            x = first(x)
        for layer in others:
            x = layer(x)
        return x

    def _mask(self, x: Tensor) -> Tensor:
        """Hide spans of frames, in place of the SpecAugment that samples cannot have."""
        chance = -math.expm1(math.log1p(-self.mask_share) / _MASK_FRAMES)
        starts = torch.rand(len(x), x.size(1) + _MASK_FRAMES - 1) < chance
        hidden = starts.unfold(1, _MASK_FRAMES, 1).any(dim=2).to(x.device, non_blocking=True)
        filler = getattr(self.network, "masked_spec_embed", x.new_zeros(()))
        return torch.where(hidden[..., None], filler.to(x.dtype), x)

    def _freeze(self, count: int) -> None:
        layers = self.network.encoder.layers
        if count > len(layers):
            raise UserError(f"pretrained-frozen-layers is {count}, of only {len(layers)} layers")
        if count:  # all that lies under them too, so that the backward pass can stop there
            self.network.requires_grad_(False)
            layers[count:].requires_grad_(True)
        self.network.feature_extractor.requires_grad_(False)


def _standardize(x: Tensor, lengths: Tensor, eps: float) -> Tensor:
    """Bring each channel of (rows, channels, time) to mean 0 and variance 1 on its real part.

    It works in place, since the first convolution makes 6.5 MB of each second.
    """
    with torch.autocast(x.device.type, enabled=False):
        wide = at_least_float32(x)
        valid = Padding(lengths, x.mT).valid.to(wide.dtype)[:, None]
        counts = valid.sum(dim=2, keepdim=True).clamp(min=1)
        wide = wide.sub_(wide @ valid.mT / counts).mul_(valid)
        variance = torch.linalg.vector_norm(wide, dim=2, keepdim=True).square() / counts
        return wide.mul_((variance + eps).rsqrt()).to(x.dtype)
