"""Keeping a method's config to the method, so that a study's runs differ in nothing else."""

from pathlib import Path

from asrkit.commands.training import asr_train
from asrkit.config import sources
from asrkit.config.fields import fields_of
from asrkit.errors import UserError
from asrkit.families.hybrid.objective import HybridObjective
from asrkit.families.ignored_options import ALL_OPTIONS

_OF_THE_CONTROL = (*asr_train.OPTIONS, *ALL_OPTIONS, HybridObjective.Options)
_OWN_AVERAGE = ("ema_pre_decay", "ema_post_decay")  # which the control cannot have


def require_only_a_method(config: Path) -> None:
    shared = {name for options in _OF_THE_CONTROL for f in fields_of(options) for name in f.names}
    for setting in sources.from_file(config):
        if setting.name in shared:
            cause = f"'{setting.key}' is no part of a method, and the control would lack it"
            raise UserError(cause, where=setting.where, cure="Move it to --continue-config.")
        if setting.name in _OWN_AVERAGE:
            cause = f"with '{setting.key}' this run would average its weights unlike its control"
            cure = "Leave it out, and give all runs one ema-half-life in --continue-config."
            raise UserError(cause, where=setting.where, cure=cure)
