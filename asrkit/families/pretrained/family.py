"""The family of pretrained encoders with a CTC head."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from asrkit.config import Settings, to_dict
from asrkit.config.fields import names_in
from asrkit.errors import UserError
from asrkit.families.hybrid.model import HybridModel
from asrkit.families.hybrid.objective import HybridObjective
from asrkit.families.interface import AsrModel, Blueprint, Family, HubModel
from asrkit.families.pretrained.architecture import Architecture
from asrkit.families.pretrained.encoder import FineTuningOptions, PretrainedEncoder
from asrkit.families.pretrained.hub import Pretrained
from asrkit.formats.vocabulary import BLANK, END, Vocabulary
from asrkit.models.encoders.conformer import ConformerEncoder
from asrkit.models.transformer import TransformerDecoder

_ARCHITECTURE = "pretrained_architecture"


class PretrainedFamily(Family):
    name = "pretrained"
    options = (FineTuningOptions,)
    objective = HybridObjective
    takes_waveforms = is_pretrained = True
    # A recipe's --pretrained may meet a config that was written for training from scratch.
    tolerates = (*names_in([ConformerEncoder.Options, TransformerDecoder.Options]), "lsm_weight")

    def build(self, blueprint: Blueprint, input_size: int, vocabulary: Vocabulary) -> AsrModel:
        options = Settings.from_stored(blueprint, self.name).get(FineTuningOptions)
        encoder = PretrainedEncoder(Architecture(**blueprint[_ARCHITECTURE]), options)
        return HybridModel(encoder, vocabulary, options)

    def start(
        self, settings: Settings, input_size: int, vocabulary: Vocabulary
    ) -> tuple[AsrModel, Blueprint]:
        options = settings.get(FineTuningOptions)
        assert options.pretrained_model
        return _with_head(Pretrained.fetch(options.pretrained_model), options, vocabulary)

    def read_blueprint(self, arguments: Mapping[str, Any], where: object) -> Blueprint:
        architecture = Architecture.read(arguments.get(_ARCHITECTURE), where)
        return super().read_blueprint(arguments, where) | {_ARCHITECTURE: vars(architecture)}

    def portable(self, blueprint: Blueprint) -> Blueprint:
        source = Path(blueprint["pretrained_model"])
        return blueprint | ({"pretrained_model": source.name} if source.is_absolute() else {})

    def open(self, name: str) -> HubModel:
        """A model that was fine-tuned for CTC, as it is."""
        pretrained = Pretrained.fetch(name)
        if not pretrained.rows:
            cure = "Fine-tune it with model-module: pretrained, or choose a CTC model."
            raise UserError("it has no CTC head and vocabulary", where=name, cure=cure)
        vocabulary = Vocabulary([BLANK, *(t for t in pretrained.rows if t != BLANK), END])
        options = FineTuningOptions(pretrained_model=name, mtlalpha=1)
        model, blueprint = _with_head(pretrained, options, vocabulary)
        decoding = {
            "search": "greedy",
            "ctc_weight": 1,
            "batchsize": 1,
        }  # a batch only adds padding
        return HubModel(self, model.eval(), blueprint, decoding)


def _with_head(
    pretrained: Pretrained, options: FineTuningOptions, vocabulary: Vocabulary
) -> tuple[AsrModel, Blueprint]:
    blueprint = to_dict(options) | {_ARCHITECTURE: vars(pretrained.architecture)}
    return pretrained.recognizer(options, vocabulary), blueprint
