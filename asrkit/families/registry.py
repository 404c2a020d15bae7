"""Every family, and which of them a `model-module` names."""

from collections.abc import Sequence
from dataclasses import dataclass

from asrkit.config import Settings, option
from asrkit.config.plugins import load_class
from asrkit.errors import UserError
from asrkit.families.espnet.family import EspnetFamily
from asrkit.families.fine_tuning import PretrainedOptions
from asrkit.families.hub_source import ModelSource
from asrkit.families.hybrid.family import HybridFamily, RnnFamily
from asrkit.families.interface import Family, HubFamily
from asrkit.families.pretrained.family import PretrainedFamily
from asrkit.families.transducer.family import TransducerFamily
from asrkit.families.whisper.family import WhisperFamily
from asrkit.models.encoders.conformer import ConformerEncoder
from asrkit.models.encoders.e_branchformer import EBranchformerEncoder
from asrkit.models.encoders.interface import Encoder
from asrkit.models.encoders.rnn import TransducersRnnEncoder
from asrkit.models.encoders.transformer import TransformerEncoder

FAMILIES = {
    family.name: family
    for family in (
        RnnFamily(),
        HybridFamily("transformer", TransformerEncoder),
        HybridFamily("conformer", ConformerEncoder),
        HybridFamily("e_branchformer", EBranchformerEncoder),
        TransducerFamily("transducer", TransducersRnnEncoder),
        TransducerFamily("transformer_transducer", TransformerEncoder),
        TransducerFamily("conformer_transducer", ConformerEncoder),
        PretrainedFamily(),
        WhisperFamily(),
    )
}
_ESPNET_PATHS = {
    "espnet.nets.pytorch_backend.e2e_asr:E2E": "rnn",
    "espnet.nets.pytorch_backend.e2e_asr_transformer:E2E": "transformer",
    "espnet.nets.pytorch_backend.e2e_asr_conformer:E2E": "conformer",
    "espnet.nets.pytorch_backend.e2e_asr_transducer:E2E": "transducer",
}


@dataclass(frozen=True)
class FamilyChoice:
    """Model"""

    model_module: str = option(
        "rnn",
        f"The model family: {', '.join(FAMILIES)}, or ESPnet1's path for one of these. Or your own "
        "class, as file.py:Class or package.module:Class: an asrkit.Encoder, or a model with "
        "ESPnet1's ASRInterface.",
    )


@dataclass(frozen=True)
class OwnClass:
    """A class of your own"""

    model_module: str | None = option(
        None,
        "The class that the model was trained with, as file.py:Class, if that is your own. Its "
        "code is run only if you name it here.",
    )


def built_in_family(model_module: str) -> Family | None:
    """This runs no one's code, so the name may come from a file."""
    return FAMILIES.get(_ESPNET_PATHS.get(model_module, model_module))


def named_family(model_module: str, shared_options: Sequence[type] = ()) -> Family:
    """This imports a class, so the name must come from the user, and never from a model."""
    if model_module in FAMILIES:
        return FAMILIES[model_module]
    if ":" not in model_module:
        cure = f"Choose from {', '.join(FAMILIES)}, or give file.py:Class."
        raise UserError(f"model-module '{model_module}' is not supported", cure=cure)
    if not model_module.startswith("espnet."):
        kind = load_class(model_module, object)
        if issubclass(kind, Encoder):
            return HybridFamily(model_module, kind)
        if issubclass(kind, Family):
            return kind()
    return EspnetFamily(model_module, shared_options)


def hub_family(name: str) -> HubFamily:
    """Of a model on the hub, or of a folder in transformers' format, by its config alone."""
    source = ModelSource(name)
    families = [family for family in FAMILIES.values() if isinstance(family, HubFamily)]
    fitting = (each for each in families if source.config.get("model_type") in each.model_types)
    family = next(fitting, families[0])
    family.require_supported(source)
    return family


def model_module_to_train(settings: Settings) -> str:
    """`pretrained` stands for whichever family the pretrained model belongs to."""
    name = settings.get(FamilyChoice).model_module
    if name == PretrainedFamily.name and settings.first_given("pretrained_model"):
        return hub_family(settings.get(PretrainedOptions).pretrained_model or "").name
    return name
