"""Keeping a method's config to the method, so that a study's runs differ in nothing else."""

from collections.abc import Sequence
from pathlib import Path

from asrkit.config import sources
from asrkit.config.fields import fields_of
from asrkit.config.plugins import load_class
from asrkit.errors import UserError

# Only methods have options that begin so, which spares most configs the import of torch.
METHOD_PREFIXES = ("unlabeled_", "unpaired_", "pseudo_label_", "consistency_", "cycle_")
_OWN_AVERAGE = ("ema_pre_decay", "ema_post_decay")  # which the control cannot have


def require_only_a_method(config: Path, shared_objective: Sequence[str] = ()) -> None:
    """Refuse a setting that the control, which has `shared_objective`, would need too."""
    for setting in sources.from_file(config):
        if setting.name == "objective" or setting.name.startswith(METHOD_PREFIXES):
            continue
        if setting.name in options_of_the_control(shared_objective):
            cause = f"'{setting.key}' is no part of a method, and the control would lack it"
            raise UserError(cause, where=setting.where, cure="Move it to --continue-config.")
        if setting.name in _OWN_AVERAGE:
            cause = f"with '{setting.key}' this run would average its weights unlike its control"
            cure = "Leave it out, and give all runs one ema-half-life in --continue-config."
            raise UserError(cause, where=setting.where, cure=cure)


def options_of_the_control(objective: Sequence[str]) -> set[str]:
    from asrkit.commands.training import asr_train
    from asrkit.commands.training.asr_objectives import OBJECTIVES
    from asrkit.families.ignored_options import ALL_OPTIONS
    from asrkit.objectives.weight_average import AverageOptions
    from asrkit.training.objective import Objective

    kinds = [OBJECTIVES.get(name) or load_class(name, Objective) for name in ("hybrid", *objective)]
    own = [kind.Options for kind in kinds if hasattr(kind, "Options")]
    classes = *asr_train.OPTIONS, *ALL_OPTIONS, AverageOptions, *own
    return {name for options in classes for field in fields_of(options) for name in field.names}
