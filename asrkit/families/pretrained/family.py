"""The family of pretrained encoders with a CTC head."""

from collections.abc import Collection, Mapping
from typing import Any

from asrkit.config import Settings, to_dict
from asrkit.config.fields import names_in
from asrkit.errors import UserError
from asrkit.families.fine_tuning import without_source_path
from asrkit.families.hub_source import ModelSource
from asrkit.families.hybrid.model import HybridModel
from asrkit.families.interface import AsrModel, HubFamily, HubModel, ModelConfig
from asrkit.families.pretrained.architecture import MODEL_TYPES, Architecture, known_config
from asrkit.families.pretrained.encoder import FineTuningOptions, PretrainedEncoder
from asrkit.families.pretrained.hub import Pretrained, letters_to_keep
from asrkit.formats.vocabulary import BLANK, END, Vocabulary
from asrkit.models.encoders.conformer import ConformerEncoder
from asrkit.models.transformer import TransformerDecoder
from asrkit.objectives.supervised import HybridObjective

_ARCHITECTURE = "pretrained_architecture"


class PretrainedFamily(HubFamily):
    name = "pretrained"
    model_types = MODEL_TYPES
    options = (FineTuningOptions,)
    objective = HybridObjective
    suits_long_utterances = True
    # A recipe's --pretrained may meet a config that was written for training from scratch.
    tolerates = (*names_in([ConformerEncoder.Options, TransformerDecoder.Options]), "lsm_weight")

    def build(self, config: ModelConfig, input_size: int, vocabulary: Vocabulary) -> AsrModel:
        options = Settings.from_stored(config, self.name).get(FineTuningOptions)
        encoder = PretrainedEncoder(Architecture(**config[_ARCHITECTURE]), options)
        return HybridModel(encoder, vocabulary, options)

    def start(
        self, settings: Settings, input_size: int, vocabulary: Vocabulary
    ) -> tuple[AsrModel, ModelConfig]:
        options = settings.get(FineTuningOptions)
        assert options.pretrained_model
        return _with_head(Pretrained.fetch(options.pretrained_model), options, vocabulary)

    def read_config(self, arguments: Mapping[str, Any], where: object) -> ModelConfig:
        architecture = Architecture.read(arguments.get(_ARCHITECTURE), where)
        return super().read_config(arguments, where) | {_ARCHITECTURE: vars(architecture)}

    def portable(self, config: ModelConfig) -> ModelConfig:
        return without_source_path(config)

    def require_supported(self, source: ModelSource) -> None:
        known_config(source.config, source.name)

    def letters_to_keep(self, name: str, tokens: Collection[str]) -> set[str]:
        return letters_to_keep(name, tokens)

    def open(self, name: str) -> HubModel:
        """A model that was fine-tuned for CTC, as it is."""
        pretrained = Pretrained.fetch(name)
        if not pretrained.rows:
            cure = "Fine-tune it with model-module: pretrained, or choose a CTC model."
            raise UserError("it has no CTC head and vocabulary", where=name, cure=cure)
        vocabulary = Vocabulary([BLANK, *(t for t in pretrained.rows if t != BLANK), END])
        options = FineTuningOptions(pretrained_model=name, mtlalpha=1)
        model, config = _with_head(pretrained, options, vocabulary)
        decoding = {
            "search": "greedy",
            "ctc_weight": 1,
            "batchsize": 1,
        }  # a batch only adds padding
        return HubModel(self, model.eval(), config, decoding)


def _with_head(
    pretrained: Pretrained, options: FineTuningOptions, vocabulary: Vocabulary
) -> tuple[AsrModel, ModelConfig]:
    config = to_dict(options) | {_ARCHITECTURE: vars(pretrained.architecture)}
    return pretrained.recognizer(options, vocabulary), config
