"""What a vocoder learns from: stretches of features, each with the samples that they describe."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from asrkit.audio.excerpts import read_excerpt
from asrkit.data.batch import Batch
from asrkit.features.pipeline import FeaturePipeline
from asrkit.formats.utterances import UtteranceTable


@dataclass(frozen=True, kw_only=True)
class SegmentBatch(Batch):
    features: Tensor  # (rows, frames, size)
    noise: (
        Tensor  # (rows, frames, noise size); here, so that each pass and any batching has the same
    )
    waveforms: Tensor  # (rows, frames x shift)


@dataclass(frozen=True)
class SegmentCorpus:
    """Gives a drawn stretch of each utterance. A shorter utterance is followed by silence."""

    utterances: UtteranceTable  # of sound
    feature_pipeline: FeaturePipeline
    frames: int
    noise_size: int

    def load(self, indices: Sequence[int], seed: Sequence[int] = ()) -> SegmentBatch:
        rows = (self._segment(index, np.random.default_rng([*seed, index])) for index in indices)
        parts = (torch.from_numpy(np.stack(part)) for part in zip(*rows, strict=True))
        features, noise, waveforms = parts
        ids = [self.utterances[index].id for index in indices]
        return SegmentBatch(ids=ids, features=features, noise=noise, waveforms=waveforms)

    def size(self, indices: Sequence[int]) -> int:
        return len(indices)

    def fingerprint(self) -> int:
        return self.utterances.checksum()

    def _segment(self, index: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        utterance, pipeline = self.utterances[index], self.feature_pipeline
        assert utterance.excerpt
        samples = read_excerpt(Path(utterance.features), utterance.excerpt, pipeline.sample_rate)
        shift, margin = pipeline.fbank.shift, pipeline.fbank.margin
        needed = self.frames * shift + 2 * margin + 1
        samples = np.pad(samples, (0, max(needed - len(samples), 0)))
        first = rng.integers((len(samples) - needed) // shift + 1)
        return (
            pipeline(samples)[first : first + self.frames],
            rng.standard_normal((self.frames, self.noise_size), np.float32),
            samples[margin + first * shift :][: self.frames * shift],
        )
