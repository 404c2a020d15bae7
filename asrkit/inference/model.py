"""A loaded model: a recogniser with its front end, its rule for long audio, and its text."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from asrkit.audio.bandwidth import rate_within
from asrkit.audio.waveforms import resample
from asrkit.errors import UserError, some
from asrkit.families.description import AsrDescription
from asrkit.families.interface import AsrModel
from asrkit.features.pipeline import FeaturePipeline
from asrkit.features.segmentation import Chunk, cut_recording, joined
from asrkit.formats.vocabulary import Vocabulary
from asrkit.inference.recognizer import Recognizer
from asrkit.models.encoders.interface import Encoder
from asrkit.search.options import DecodeOptions
from asrkit.text.normalize import Normalization
from asrkit.text.tokenizers import SPACE, WORD_START, Joiner, joiner_for

_SUBWORDS = [f"{WORD_START}a", "b", f"{WORD_START}c"]
_SPELLINGS_OF_AB_C = {
    "char": ["a", "b", SPACE, "c"],
    "word": ["ab", "c"],
    "bpe": _SUBWORDS,
    "unigram": _SUBWORDS,
}


@dataclass(frozen=True)
class TextFormat:
    """How a model's training text was written and split into tokens."""

    units: str | None = None  # if not known, the look of the tokens tells
    conventions: Normalization = Normalization()
    subword_model: Path | None = None  # sentencepiece's


@dataclass(frozen=True)
class LoadedModel:
    """A checkpoint, a pack or a model in transformers' format, as `load_model` gives it."""

    recognizer: Recognizer
    description: AsrDescription
    text: TextFormat
    longest_seconds: float
    dtype: str | None  # as it was asked for

    @property
    def network(self) -> AsrModel:
        return self.recognizer.network

    @property
    def encoder(self) -> Encoder:
        return self.network.encoder

    @property
    def options(self) -> DecodeOptions:
        return self.recognizer.options

    @property
    def vocabulary(self) -> Vocabulary:
        return self.description.vocabulary

    @cached_property
    def join(self) -> Joiner:
        own = self.network.tokenizer
        units = getattr(own, "units", "bpe") if own else self.text.units
        examples = [(_SPELLINGS_OF_AB_C[units], "ab c")] if units in _SPELLINGS_OF_AB_C else []
        return joiner_for(self.vocabulary.tokens, examples, self.text.conventions.nfc)

    def text_of(self, tokens: Sequence[int]) -> str:
        return self.join(self.vocabulary.decode(tokens))

    @property
    def input_rate(self) -> int:
        """The sample rate of its front end."""
        features = self.description.feature_pipeline
        rate = features.sample_rate if features else self.encoder.sample_rate
        assert rate is not None
        return rate

    @property
    def sample_rate(self) -> int:
        """The rate at which it is given audio: its training speech's, if that was upsampled."""
        return rate_within(self.description.bandwidth, self.input_rate)

    @property
    def frame_seconds(self) -> float:
        """The time from one of the encoder's output frames to the next."""
        pipeline = self.description.feature_pipeline
        samples = self.encoder.frame_shift * (pipeline.fbank.shift if pipeline else 1)
        return samples / self.input_rate

    @property
    def encoder_seconds(self) -> float:
        """The most audio that the encoder can take at once."""
        return (self.network.input_spec.max_length or math.inf) / self.input_rate

    @property
    def chunk_seconds(self) -> float:
        """The most audio that is recognised at once."""
        return min(self.longest_seconds, self.encoder_seconds)

    def chunks(self, blocks: Iterable[np.ndarray], name: str = "") -> Iterator[Chunk]:
        """Cut a recording at `sample_rate` into the chunks that suit this model."""
        spec, rate, longest = self.network.input_spec, self.sample_rate, self.chunk_seconds
        # Where every input is padded alike, nothing is saved by a shorter one.
        chunks = cut_recording(
            blocks, rate, longest, trim=not spec.is_padded, speech_only=spec.needs_vad, name=name
        )
        return joined(chunks, int(longest * rate)) if spec.is_padded else chunks

    def input_of(self, samples: np.ndarray) -> np.ndarray:
        """Turn samples at `sample_rate` into the encoder's (frames, size)."""
        pipeline = self.description.feature_pipeline
        samples = resample(samples, self.sample_rate, self.input_rate)
        return self.transformed(pipeline(samples) if pipeline else samples[:, None])

    def transformed(self, features: np.ndarray) -> np.ndarray:
        """Turn stored features into the encoder's input. Both are (frames, size)."""
        preprocess = self.description.preprocess.without_augmentation()
        return preprocess(features, np.random.default_rng(0))

    def live_features(self) -> FeaturePipeline:
        """Return the front end, and refuse one whose features need later speech."""
        self.encoder.chunking(None)
        features, transforms = self.description.feature_pipeline, self.description.preprocess
        assert features
        faults = {
            "deltas": features.deltas,
            "pitch": features.options.pitch,
            "--snip-edges=false": not features.options.snip_edges,
            **dict.fromkeys(transforms.needing_whole_utterances(), True),
        }
        if found := [name for name, is_there in faults.items() if is_there]:
            cause = f"live speech cannot have this model's {some(found)}"
            raise UserError(cause, cure="Train it without, as egs/an4/streaming1 does.")
        return features

    def describe_input(self) -> dict[str, Any]:
        """Return what another program needs to make the same input."""
        pipeline = self.description.feature_pipeline
        return {
            "sample_rate": self.input_rate,
            **({"bandwidth": self.description.bandwidth} if self.description.bandwidth else {}),
            "front_end": pipeline and pipeline.to_stored(),
            "transforms": self.description.preprocess.without_augmentation().to_stored(),
        }
