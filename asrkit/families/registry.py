"""Every family, and which of them a `model-module` names."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from asrkit.config import Settings, option
from asrkit.config.plugins import load_class
from asrkit.errors import UserError
from asrkit.families.espnet.family import EspnetFamily
from asrkit.families.espnet2.family import Espnet2Family
from asrkit.families.fine_tuning import PretrainedOptions
from asrkit.families.from_scratch import FromScratch
from asrkit.families.hub_source import ModelSource
from asrkit.families.interface import Family, HubFamily
from asrkit.families.pretrained.family import PretrainedFamily
from asrkit.families.whisper.family import WhisperFamily
from asrkit.models.encoders.conformer import ConformerEncoder
from asrkit.models.encoders.e_branchformer import EBranchformerEncoder
from asrkit.models.encoders.interface import Encoder
from asrkit.models.encoders.rnn import RnnEncoder, TransducersRnnEncoder
from asrkit.models.encoders.transformer import TransformerEncoder

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        FromScratch("rnn", RnnEncoder, "rnn"),
        FromScratch("transformer", TransformerEncoder, "transformer"),
        FromScratch("conformer", ConformerEncoder, "transformer"),
        FromScratch("e_branchformer", EBranchformerEncoder, "transformer"),
        FromScratch("transducer", TransducersRnnEncoder, "transducer"),
        FromScratch("transformer_transducer", TransformerEncoder, "transducer"),
        FromScratch("conformer_transducer", ConformerEncoder, "transducer"),
        PretrainedFamily(),
        WhisperFamily(),
    )
}
FAMILIES[Espnet2Family.name] = Espnet2Family(FAMILIES)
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
        f"The encoder, with its usual decoder: {', '.join(FAMILIES)}, or ESPnet1's path for one of "
        "these. Or your own class, as file.py:Class or package.module:Class: an asrkit.Encoder, or "
        "a model with ESPnet1's ASRInterface.",
    )


def built_in_family(model_module: str) -> Family | None:
    """Look up one of our families. No code is imported, so the name may come from a file."""
    return FAMILIES.get(_ESPNET_PATHS.get(model_module, model_module))


def named_family(
    model_module: str, shared_options: Sequence[type] = (), script: Path | None = None
) -> Family:
    """Look up a family, or import a class. So the name must be the user's, never a model's."""
    if model_module in FAMILIES:
        return FAMILIES[model_module]
    if ":" not in model_module:
        cure = f"Choose from {', '.join(FAMILIES)}, or give file.py:Class."
        raise UserError(f"model-module '{model_module}' is not supported", cure=cure)
    if not model_module.startswith("espnet."):
        kind = load_class(model_module, object)
        if issubclass(kind, Encoder):
            return FromScratch(model_module, kind, "transformer")
        if issubclass(kind, Family):
            return kind()
    return EspnetFamily(model_module, shared_options, script)


def hub_family(name: str) -> HubFamily:
    """Find the family of a model on the hub or in transformers' format, by its config alone."""
    source = ModelSource(name)
    families = [family for family in FAMILIES.values() if isinstance(family, HubFamily)]
    fitting = (each for each in families if source.config.get("model_type") in each.model_types)
    family = next(fitting, families[0])
    family.require_supported(source)
    return family


def model_module_to_train(settings: Settings) -> str:
    """Return `model-module`, where `pretrained` stands for the pretrained model's family."""
    name = settings.get(FamilyChoice).model_module
    if name == PretrainedFamily.name and settings.first_given("pretrained_model"):
        return hub_family(settings.get(PretrainedOptions).pretrained_model or "").name
    return name
