"""A wav2vec 2.0, HuBERT or WavLM network of transformers', as an encoder of waveforms."""

from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from asrkit.errors import UserError
from asrkit.families.fine_tuning import PretrainedOptions
from asrkit.families.pretrained.architecture import Architecture
from asrkit.models.encoders.input_layers import shrunk
from asrkit.models.encoders.interface import Encoder, InputSpec
from asrkit.models.layers import at_least_float32
from asrkit.models.masking import masked_spans
from asrkit.models.padding import Encoded, Padding
from asrkit.models.random_draws import OwnGenerator


class PretrainedEncoder(Encoder):
    """Encodes (batch, samples, 1) waveforms, each as it would be alone.

    That is why the network's parts are called one by one: its own forward pass lets padding into
    the statistics of the first convolution.
    """

    def __init__(
        self, architecture: Architecture, tuning: PretrainedOptions, network: Any = None
    ) -> None:
        network = network or architecture.build()
        super().__init__(input_size=1, width=network.config.hidden_size)
        self.network = network
        self.normalizes = architecture.normalizes
        self.sample_rate = architecture.sample_rate
        self.mask_share = tuning.pretrained_mask_share
        config = self.network.config
        self._steps = list(zip(config.conv_kernel, config.conv_stride, strict=True))
        self._freeze(tuning.frozen_of(len(self.network.encoder.layers)))

    @property
    def input_spec(self) -> InputSpec:
        return InputSpec(1, self.sample_rate, suits_long_utterances=True)

    def output_lengths(self, lengths: Tensor) -> Tensor:
        return shrunk(lengths, self._steps).clamp(min=0)

    def use_bfloat16(self) -> None:
        """Decode in bfloat16. The large matrices are cast once, and not at each call."""
        super().use_bfloat16()
        for module in self.network.modules():
            if isinstance(module, nn.Linear):
                module.bfloat16()

    def forward(self, features: Tensor, lengths: Tensor) -> Encoded:
        with torch.no_grad():
            x = self._convolve(features.mT, lengths).mT
        padding = Padding(self.output_lengths(lengths), like=x)
        projected = self.network.feature_projection(x)
        x = projected[0] if isinstance(projected, tuple) else projected  # HuBERT's is bare
        if self.training and self.mask_share:
            x = self._mask(x)
        # transformers draws for LayerDrop even where it drops no layer.
        with nullcontext() if self.training or torch.jit.is_tracing() else OwnGenerator():  # type: ignore[attr-defined]
            return Encoded(self.network.encoder(x, attention_mask=padding.valid)[0], padding)

    def end_at(self, layer: int) -> None:
        layers = self.network.encoder.layers
        if layer > len(layers):
            raise UserError(f"there is no layer {layer}: the encoder has {len(layers)}")
        del layers[layer:]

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
        filler = getattr(self.network, "masked_spec_embed", x.new_zeros(()))
        return torch.where(masked_spans(x, self.mask_share)[..., None], filler.to(x.dtype), x)

    def _freeze(self, count: int) -> None:
        layers = self.network.encoder.layers
        if count:  # all that lies under them too, so that the backward pass can stop there
            self.network.requires_grad_(False)
            layers[count:].requires_grad_(True)
        self.network.feature_extractor.requires_grad_(False)


def _standardize(x: Tensor, lengths: Tensor, eps: float) -> Tensor:
    """Bring each channel of (batch, channels, time) to mean 0 and variance 1 on its real part.

    It works in place, since the first convolution makes 6.5 MB of each second.
    """
    with torch.autocast(x.device.type, enabled=False):
        wide = at_least_float32(x)
        valid = Padding(lengths, x.mT).valid.to(wide.dtype)[:, None]
        counts = valid.sum(dim=2, keepdim=True).clamp(min=1)
        wide = wide.sub_(wide @ valid.mT / counts).mul_(valid)
        variance = torch.linalg.vector_norm(wide, dim=2, keepdim=True).square() / counts
        return wide.mul_((variance + eps).rsqrt()).to(x.dtype)
