"""Pretrained encoders of waveforms, with a CTC head or any other."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from asrkit.config import Settings
from asrkit.errors import UserError
from asrkit.families.fine_tuning import PretrainedOptions
from asrkit.families.heads.choice import (
    HEAD_OPTIONS,
    DecoderChoice,
    HybridOptions,
    build_heads,
    initialize_heads,
)
from asrkit.families.hub_source import ModelSource
from asrkit.families.interface import AsrModel, HubFamily, HubModel, ModelConfig
from asrkit.families.pretrained.architecture import MODEL_TYPES, Architecture, known_config
from asrkit.families.pretrained.encoder import PretrainedEncoder
from asrkit.families.pretrained.hub import Pretrained, letters_to_keep
from asrkit.formats.vocabulary import BLANK, END, Vocabulary
from asrkit.models.size import build_within_limits

_ARCHITECTURE = "pretrained_architecture"


class PretrainedFamily(HubFamily):
    name = "pretrained"
    model_types = MODEL_TYPES
    options = (PretrainedOptions, DecoderChoice, HybridOptions)

    def chosen_options(self, settings: Settings) -> Sequence[type]:
        decoder = settings.get(DecoderChoice).decoder
        return PretrainedOptions, DecoderChoice, *HEAD_OPTIONS[decoder]

    def build(self, config: ModelConfig, input_size: int, vocabulary: Vocabulary) -> AsrModel:
        return self._model(config, vocabulary)

    def start(
        self, settings: Settings, input_size: int, vocabulary: Vocabulary
    ) -> tuple[AsrModel, ModelConfig]:
        config = self._config(settings)
        return self._from_pretrained(
            Pretrained.fetch(config["pretrained_model"]), config, vocabulary
        )

    def recognizes_untrained(self, settings: Settings) -> bool:
        """Only its CTC head is pretrained, so a new decoder cannot label speech."""
        return settings.get(DecoderChoice).decoder is None

    def read_config(self, arguments: Mapping[str, Any], where: object) -> ModelConfig:
        architecture = Architecture.read(arguments.get(_ARCHITECTURE), where)
        return super().read_config(arguments, where) | {_ARCHITECTURE: vars(architecture)}

    def require_supported(self, source: ModelSource) -> None:
        known_config(source.config, source.name)

    def letters_to_keep(self, name: str, tokens: Collection[str]) -> set[str]:
        return letters_to_keep(name, tokens)

    def open(self, name: str) -> HubModel:
        """Load a model that was fine-tuned for CTC."""
        pretrained = Pretrained.fetch(name)
        if not pretrained.rows:
            cure = "Fine-tune it with model-module: pretrained, or choose a CTC model."
            raise UserError("it has no CTC head and vocabulary", where=name, cure=cure)
        vocabulary = Vocabulary([BLANK, *(t for t in pretrained.rows if t != BLANK), END])
        options = Settings.from_stored({"pretrained_model": name, "mtlalpha": 1}, name)
        model, config = self._from_pretrained(pretrained, self._config(options), vocabulary)
        # A batch would only add padding.
        decoding = {"search": "greedy", "ctc_weight": 1, "batchsize": 1}
        return HubModel(self, model.eval(), config, decoding)

    def _config(self, settings: Settings) -> ModelConfig:
        config = super()._config(settings)
        if not config["decoder"] and config["mtlalpha"] < 1:
            cause = "a pretrained model is tuned by CTC alone, with mtlalpha: 1"
            raise UserError(cause, cure="Set that, or give it a decoder with --decoder.")
        return config

    def _from_pretrained(
        self, pretrained: Pretrained, config: ModelConfig, vocabulary: Vocabulary
    ) -> tuple[AsrModel, ModelConfig]:
        config = config | {_ARCHITECTURE: vars(pretrained.architecture)}
        model = build_within_limits(lambda: self._model(config, vocabulary, pretrained.network))
        if model.ctc:
            pretrained.fill_ctc(model.ctc, vocabulary)
        return model, config

    def _model(self, config: ModelConfig, vocabulary: Vocabulary, network: Any = None) -> AsrModel:
        settings = Settings.from_stored(config, self.name)
        architecture = Architecture(**config[_ARCHITECTURE])
        encoder = PretrainedEncoder(architecture, settings.get(PretrainedOptions), network)
        decoder = settings.get(DecoderChoice).decoder
        heads = build_heads(decoder, settings, encoder, vocabulary)
        initialize_heads(heads, decoder, config)
        return AsrModel(encoder, vocabulary, heads)
