"""A trained vocoder, ready for features of any length."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from asrkit.errors import UserError
from asrkit.features.pipeline import FeaturePipeline
from asrkit.models.size import build_within_limits
from asrkit.models.vocoder.univnet import UnivNet
from asrkit.stored.model_json import FILE_NAME
from asrkit.weights.files import load_into
from asrkit.weights.vocoder import VocoderDescription

_BLOCK_FRAMES = 1000  # bounds the memory
_CONTEXT_FRAMES = 100  # more than the generator reaches


@dataclass(frozen=True)
class Vocoder:
    network: UnivNet
    feature_pipeline: FeaturePipeline  # that it was trained on
    given: FeaturePipeline | None = None  # that makes its input, if that is normalised otherwise

    @classmethod
    def load(cls, path: Path, device: torch.device) -> "Vocoder":
        description = VocoderDescription.read(path.with_name(FILE_NAME))
        network = build_within_limits(description.build, path)
        load_into(network, path)
        return cls(network.to(device).eval(), description.feature_pipeline)

    def taking(self, given: FeaturePipeline | None, size: int) -> "Vocoder":
        """For features of this size, with or without deltas. Without `given`, they are its own."""
        own = self.feature_pipeline
        if size not in (own.size, 3 * own.size) or (given and given.options != own.options):
            cure = "Train it with the --fbank-conf that made these features."
            raise UserError("the vocoder was trained on other filterbanks", cure=cure)
        return replace(self, given=given)

    @property
    def sample_rate(self) -> int:
        return self.feature_pipeline.sample_rate

    @torch.inference_mode()
    def sound_of(self, features: np.ndarray) -> np.ndarray:
        """Samples whose frames are these, in time as in number."""
        own, like = self.feature_pipeline, next(self.network.parameters())
        features = features[:, : own.size]
        if self.given:
            features = own.cmvn(self.given.cmvn.undo(features))
        noise = np.random.default_rng(0).standard_normal((len(features), self.network.noise_dim))
        shift, blocks = own.fbank.shift, [np.zeros(0, np.float32)]
        for start in range(0, len(features), _BLOCK_FRAMES):
            before = min(start, _CONTEXT_FRAMES)
            rows = slice(start - before, start + _BLOCK_FRAMES + _CONTEXT_FRAMES)
            made = self.network(
                like.new_tensor(features[None, rows]), like.new_tensor(noise[None, rows])
            )
            blocks.append(made[0, before * shift :][: _BLOCK_FRAMES * shift].cpu().numpy())
        return np.pad(np.concatenate(blocks), (own.fbank.margin, own.fbank.margin + 1))
