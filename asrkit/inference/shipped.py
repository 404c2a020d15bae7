"""A model that is ready for waveforms, opened from a pack or from transformers' format."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from asrkit.audio.bandwidth import rate_within
from asrkit.audio.waveforms import resample
from asrkit.config import Settings, option
from asrkit.errors import UserError, some
from asrkit.families.description import AsrDescription, load_asr
from asrkit.families.hub_source import ModelSource
from asrkit.families.registry import hub_family
from asrkit.features.pipeline import FeaturePipeline
from asrkit.features.segmentation import AudioSegment, cut_recording, joined
from asrkit.files import digest_of
from asrkit.inference.lm_files import LmFiles
from asrkit.inference.recognizer import Recognizer
from asrkit.search.options import DecodeOptions
from asrkit.stored.pack import COPIED_LMS, LM, MANIFEST, PIECES, WEIGHTS, WORD_LM, Pack
from asrkit.text.normalize import Normalization
from asrkit.text.tokenizers import SPACE, WORD_START, Joiner, joiner_for

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?(@\w[\w./-]*)?", re.ASCII)
_USUAL_BEAM = 10
_PIECES = [f"{WORD_START}a", "b", f"{WORD_START}c"]
_SPELLINGS = {
    "char": ["a", "b", SPACE, "c"],
    "word": ["ab", "c"],
    "bpe": _PIECES,
    "unigram": _PIECES,
}


@dataclass(frozen=True)
class SegmentationOptions:
    """Long recordings"""

    longest_seconds: float = option(
        40.0,
        "A recording of more seconds is cut at pauses, by voice activity detection.",
        at_least=2,
        at_most=120,
    )


@dataclass(frozen=True)
class ShippedModel:
    recognizer: Recognizer
    description: AsrDescription
    join: Joiner
    longest_seconds: float
    piece_model: Path | None = None  # sentencepiece's
    conventions: Normalization = Normalization()  # of its training text

    @property
    def sample_rate(self) -> int:
        """At which it is given waveforms: that of its training speech, if that was upsampled."""
        return rate_within(self.description.bandwidth, self._input_rate)

    @property
    def _input_rate(self) -> int:
        features = self.description.feature_pipeline
        rate = features.sample_rate if features else self.recognizer.model.encoder.sample_rate
        assert rate is not None
        return rate

    @property
    def longest_piece(self) -> float:
        """In seconds."""
        most = self.recognizer.model.encoder.longest_input or math.inf
        return min(self.longest_seconds, most / self._input_rate)

    def cut(self, blocks: Iterable[np.ndarray]) -> Iterator[AudioSegment]:
        """A recording at `sample_rate`, in the pieces that suit this model."""
        network, longest = self.recognizer.model, self.longest_piece
        is_padded = network.encoder.pads_to_longest  # so that nothing is saved by less input
        pieces = cut_recording(
            blocks, self.sample_rate, longest, trim=not is_padded, speech_only=network.needs_vad
        )
        return joined(pieces, int(longest * self.sample_rate)) if is_padded else pieces

    def speaking(self, language: str) -> "ShippedModel":
        old = self.recognizer
        options = replace(old.options, language=language)
        return replace(self, recognizer=Recognizer(old.model, options, old.lms, timed=old.is_timed))

    def without_timestamps(self) -> "ShippedModel":
        old = self.recognizer
        return replace(self, recognizer=Recognizer(old.model, old.options, old.lms))

    def input_of(self, samples: np.ndarray) -> np.ndarray:
        feature_pipeline = self.description.feature_pipeline
        samples = resample(samples, self.sample_rate, self._input_rate)
        features = feature_pipeline(samples) if feature_pipeline else samples[:, None]
        preprocess = self.description.preprocess.without_augmentation()
        return preprocess(features, np.random.default_rng(0))

    def live_features(self) -> FeaturePipeline:
        """The front end, if a frame's features need no later speech."""
        self.recognizer.model.encoder.chunking(None)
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
        """Enough for another program to make the same input."""
        feature_pipeline = self.description.feature_pipeline
        return {
            "sample_rate": self._input_rate,
            **({"bandwidth": self.description.bandwidth} if self.description.bandwidth else {}),
            "front_end": feature_pipeline and feature_pipeline.to_stored(),
            "transforms": self.description.preprocess.without_augmentation().to_stored(),
        }


def open_model(
    name: str, device: torch.device, given: Settings = Settings(), model_module: str | None = None
) -> ShippedModel:
    """The options that are `given` win over the model's own."""
    if _is_pack(name):
        return _open_pack(Pack.open(Path(name)), device, given, model_module)
    return _open_hub_model(name, device, given)


def model_digest(name: str) -> str:
    """It changes with the model, and not with its place."""
    return digest_of(Path(name, MANIFEST)) if _is_pack(name) else ModelSource(name).digest()


def _is_pack(name: str) -> bool:
    """Or else a model in transformers' format."""
    path = Path(name)
    if (path / MANIFEST).exists():
        return True
    is_local = path.exists() or (path.parent != Path() and path.parent.is_dir())  # or mistyped
    if (path / "config.json").exists() or (_HUB_NAME.fullmatch(name) and not is_local):
        return False
    cause = "this is not a packed model" if path.exists() else "there is no such directory"
    cure = "A recipe's last stage packs one as exp/<name>/model, and so does `asrkit pack`."
    raise UserError(cause, where=name, cure=cure)


def _open_pack(
    pack: Pack, device: torch.device, given: Settings, model_module: str | None
) -> ShippedModel:
    network, description = load_asr(pack.directory / WEIGHTS, model_module=model_module)
    if bool(description.feature_pipeline) == bool(network.encoder.sample_rate):
        cause = "its front_end is missing, or does not suit its network"
        raise UserError(cause, where=pack.directory, cure="Pack the model again.")
    vocabulary = description.vocabulary
    settings = pack.settings("decoding") | given
    lms = _lm_files(pack, given.get(LmFiles)).load(vocabulary, device)
    conventions = Normalization(pack.conventions)
    spelling = _PIECES if network.tokenizer else _SPELLINGS.get(pack.units or "")
    return ShippedModel(
        Recognizer(network.to(device), _decoding(settings, given), lms, timed=True),
        description,
        joiner_for(vocabulary.tokens, [(spelling, "ab c")] if spelling else [], conventions.nfc),
        settings.get(SegmentationOptions).longest_seconds,
        pack.file(PIECES),
        conventions,
    )


def _lm_files(pack: Pack, given: LmFiles) -> LmFiles:
    """The pack's neural and n-gram models, each unless another is given."""
    copied = {role: getattr(given, role) or pack.file(name) for role, name in COPIED_LMS.items()}
    files = replace(given, **copied)
    if given.rnnlm or given.word_rnnlm:
        return files
    own, own_words = (pack.file(f"{folder}/{WEIGHTS}") for folder in (LM, WORD_LM))
    return replace(files, rnnlm=own, word_rnnlm=own_words)


def _decoding(settings: Settings, given: Settings) -> DecodeOptions:
    """A language model that is given needs a beam search, whatever suits the model alone."""
    options = settings.get(DecodeOptions)
    if given.get(LmFiles) == LmFiles():
        return options
    if given.get(DecodeOptions).search == "greedy":
        raise UserError("greedy search takes no language model", cure="Leave out one of the two.")
    if options.search == "greedy" or (options.beam_size == 1 and given.get(LmFiles).hot_words):
        beam_size = options.beam_size if given.first_given("beam_size") else _USUAL_BEAM
        return replace(options, search="beam", beam_size=beam_size)
    return options


def _open_hub_model(name: str, device: torch.device, given: Settings) -> ShippedModel:
    family, network, blueprint, decoding = hub_family(name).open(name)
    vocabulary, settings = network.vocabulary, Settings.from_stored(decoding, name) | given
    lms = given.get(LmFiles).load(vocabulary, device)
    spelling = [(_SPELLINGS["char"], "ab c")] if SPACE in vocabulary else []
    return ShippedModel(
        Recognizer(network.to(device), _decoding(settings, given), lms, timed=True),
        AsrDescription(family.name, family, blueprint, network.encoder.input_size, vocabulary),
        joiner_for(vocabulary.tokens, spelling),
        settings.get(SegmentationOptions).longest_seconds,
    )
