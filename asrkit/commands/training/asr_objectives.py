"""Which objective a recogniser is trained by."""

from dataclasses import dataclass
from pathlib import Path

from asrkit.config import Settings, option
from asrkit.config.fields import fields_of
from asrkit.config.plugins import load_class
from asrkit.errors import UserError
from asrkit.families.hybrid.objective import HybridObjective
from asrkit.families.interface import Family
from asrkit.objectives.consistency import InterpolationConsistency, MeanTeacher
from asrkit.objectives.cr_ctc import ConsistencyRegularizedCtc
from asrkit.objectives.cycle import with_cycle
from asrkit.objectives.fixed_labels import FixedLabels
from asrkit.objectives.pseudo_label import PseudoLabel
from asrkit.training.objective import Objective

OBJECTIVES: dict[str, type[HybridObjective]] = {
    "hybrid": HybridObjective,
    "cr_ctc": ConsistencyRegularizedCtc,
    "pseudo_label": PseudoLabel,
    "mean_teacher": MeanTeacher,
    "ict": InterpolationConsistency,
    "fixed_labels": FixedLabels,
}


@dataclass(frozen=True)
class ObjectiveChoice:
    """Objective"""

    objective: str | None = option(
        None,
        "What is minimised: hybrid, cr_ctc, pseudo_label, mean_teacher, ict or fixed_labels; or "
        "your own, as file.py:Class or package.module:Class. If not given, the model family's own.",
    )
    unlabeled_json: Path | None = option(
        None, "Untranscribed speech, which makes pseudo_label the default objective."
    )
    tts_model: Path | None = option(
        None, "A trained TTS, which adds the ASR-TTS cycle to the objective."
    )


def objective_class(settings: Settings, family: Family) -> type:
    choice = settings.get(ObjectiveChoice)
    name = choice.objective or ("pseudo_label" if choice.unlabeled_json else None)
    kind = _named(name) if name else family.objective
    name = name or kind.__name__
    takes = {field.name for options in objective_options(kind) for field in fields_of(options)}
    if choice.unlabeled_json and "unlabeled_json" not in takes:
        raise UserError(f"the objective '{name}' takes no unlabeled-json")
    if not choice.tts_model and (key := settings.first_given("unpaired_json", "unpaired_text")):
        raise UserError(f"'{key}' needs tts-model", cure="Train one with tts_train.py.")
    if not choice.tts_model:
        return kind
    if not issubclass(kind, HybridObjective):
        raise UserError(f"the cycle cannot join '{name}', which is not a HybridObjective")
    return with_cycle(kind)


def _named(name: str) -> type[Objective]:
    if name not in OBJECTIVES and ":" not in name:
        cure = f"Choose from {', '.join(OBJECTIVES)}, or give file.py:Class."
        raise UserError(f"there is no objective '{name}'", cure=cure)
    return OBJECTIVES.get(name) or load_class(name, Objective)


def objective_options(kind: type) -> list[type]:
    """Its class of options, which a user's objective need not have."""
    return [kind.Options] if hasattr(kind, "Options") else []
