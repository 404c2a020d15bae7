"""The family of Whisper models."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from asrkit.config import Settings, to_dict
from asrkit.errors import UserError
from asrkit.families.fine_tuning import AS_PACKED
from asrkit.families.hub_source import ModelSource
from asrkit.families.interface import (
    AsrModel,
    Exported,
    HubFamily,
    HubModel,
    ModelConfig,
    WhisperFormat,
)
from asrkit.families.whisper.architecture import Architecture, Sizes, WhisperOptions
from asrkit.families.whisper.export import export
from asrkit.families.whisper.model import WhisperModel
from asrkit.families.whisper.tokens import WhisperVocabulary
from asrkit.families.whisper.transformers_format import Checkpoint
from asrkit.files import read_json
from asrkit.formats.vocabulary import Vocabulary
from asrkit.models.size import require_within_limits
from asrkit.stored.model_json import FILE_NAME
from asrkit.text.languages import code_of
from asrkit.weights.transfer import TransferOptions

_ARCHITECTURE = "whisper_architecture"
_BASE_WIDTH, _BASE_RATE = 512, 1e-4


class WhisperFamily(HubFamily):
    name = "whisper"
    model_types = ("whisper",)
    options = (WhisperOptions,)
    has_own_tokens = has_decoder = True

    def build(self, config: ModelConfig, input_size: int, vocabulary: Vocabulary) -> AsrModel:
        options = Settings.from_stored(config, self.name).get(WhisperOptions)
        architecture = Settings.from_stored(config[_ARCHITECTURE], self.name).get(Architecture)
        assert isinstance(vocabulary, WhisperVocabulary)
        options.adapt(model := WhisperModel(architecture, vocabulary, options))
        return model

    def inherited(self, settings: Settings, snapshot: Path | None) -> Settings:
        """Keep any CTC branch, and true-length: weights for one kind of input fail on the other."""
        weights = snapshot or settings.get(TransferOptions).init
        if weights and (earlier := _settings_beside(weights)):
            kept = {"true_length": earlier.get("true_length", False)}
            kept["letter_ctc_weight"] = earlier.get("letter_ctc_weight", 0)
            if snapshot:  # releases that did not join utterances have no such setting
                kept["join_utterances"] = earlier.get("join_utterances", False)
            return Settings.from_stored(kept, weights.with_name(FILE_NAME))
        checkpoint = self._checkpoint(settings.get(WhisperOptions))
        return Settings.from_stored({"true_length": checkpoint.is_true_length}, self.name)

    def start(
        self, settings: Settings, input_size: int, vocabulary: Vocabulary
    ) -> tuple[AsrModel, ModelConfig]:
        options = settings.get(WhisperOptions)
        checkpoint = self._checkpoint(options)
        init = settings.get(TransferOptions).init
        earlier = _settings_beside(init).get("language") if init else _language_name(checkpoint)
        options = replace(options, language=options.language or earlier)
        # The user's transcripts may hold any sign, or nothing at all.
        free = replace(checkpoint.architecture, suppress_tokens=(), begin_suppress_tokens=())
        model, config = _loaded(replace(checkpoint, architecture=free), options, mapped=False)
        options.adapt(model.float())
        options.save_memory(model)
        return model, config

    def recognizes_untrained(self, settings: Settings) -> bool:
        options = settings.get(WhisperOptions)
        return options.true_length == self._checkpoint(options).is_true_length

    def learning_rate(self, source: ModelSource) -> float:
        width = Settings.from_stored(source.config, source.name).get(Sizes).d_model
        return float(f"{_BASE_RATE * min(_BASE_WIDTH / width, 1) ** 2:.1e}")

    def require_tunable(self, source: ModelSource, language: str) -> None:
        checkpoint = Checkpoint.read(source)
        checkpoint.vocabulary.own_token(language, checkpoint.architecture.is_multilingual)

    def knows(self, source: ModelSource, language: str) -> bool:
        checkpoint, code = Checkpoint.read(source), code_of(language)
        own = _language_name(checkpoint)
        return code in checkpoint.vocabulary.languages or bool(own and code_of(own) == code)

    def open(self, name: str, language: str | None = None) -> HubModel:
        checkpoint = Checkpoint.read(ModelSource(name))
        options = WhisperOptions(
            pretrained_model=name,
            true_length=checkpoint.is_true_length,
            language=_language_name(checkpoint),
        )
        model, config = _loaded(checkpoint, options, mapped=True)
        return HubModel(self, model.eval(), config, {})

    def export(
        self, model: AsrModel, kind: WhisperFormat, folder: Path, language: str | None, int8: bool
    ) -> Exported:
        assert isinstance(model, WhisperModel)
        return export(model, kind, folder, language, int8)

    def read_config(self, arguments: Mapping[str, Any], where: object) -> ModelConfig:
        architecture = Settings.from_stored(arguments.get(_ARCHITECTURE), where).get(Architecture)
        return super().read_config(arguments, where) | {_ARCHITECTURE: to_dict(architecture)}

    def portable(self, config: ModelConfig) -> ModelConfig:
        return super().portable(config) | AS_PACKED

    def vocabulary(self, tokens: Sequence[str]) -> Vocabulary:
        return WhisperVocabulary(tokens)

    def _checkpoint(self, options: WhisperOptions) -> Checkpoint:
        assert options.pretrained_model
        source = ModelSource(options.pretrained_model)
        if source.config.get("model_type") not in self.model_types:
            cure = "Set model-module: pretrained."
            raise UserError("this is not a Whisper model", where=source.name, cure=cure)
        return Checkpoint.read(source)


def _settings_beside(weights: Path) -> dict[str, Any]:
    """Return the settings that a checkpoint was trained with, if it has a model.json."""
    path = weights.with_name(FILE_NAME)
    match read_json(path) if path.is_file() else None:
        case [_, _, dict(settings)]:
            return settings
    return {}


def _language_name(checkpoint: Checkpoint) -> str | None:
    """Return the name that our export keeps, unless another program has changed the language."""
    name, vocabulary = checkpoint.source.config.get("asrkit_language"), checkpoint.vocabulary
    if not name or name in vocabulary.languages:  # then the token says it all
        return None
    return name if vocabulary.own_token(name, True) in (None, checkpoint.language) else None


def _loaded(
    checkpoint: Checkpoint, options: WhisperOptions, mapped: bool
) -> tuple[AsrModel, ModelConfig]:
    def build() -> WhisperModel:
        return WhisperModel(checkpoint.architecture, checkpoint.vocabulary, options)

    stored = sum(path.stat().st_size for path in checkpoint.source.weights())
    require_within_limits(build, stored)
    checkpoint.load_into(model := build(), mapped)
    config = to_dict(options) | {_ARCHITECTURE: to_dict(checkpoint.architecture)}
    return model, config
