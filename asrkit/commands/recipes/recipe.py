"""Run the parts of a recipe that are written in Python. run.sh calls this, and users need not."""

import inspect
import logging
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from subprocess import CalledProcessError

from asrkit.commands.outputs import Outputs
from asrkit.config import Settings, positional
from asrkit.config.paths import locate_class
from asrkit.errors import UserError
from asrkit.provenance.ledger import Ledger, record_output
from asrkit.recipes import own_data
from asrkit.recipes.recipe import Recipe, configured
from asrkit.recipes.seeds import run_seeds
from asrkit.recipes.stage_options import record_options
from asrkit.recipes.study import Study
from asrkit.stored.made_from import Source

logger = logging.getLogger(__name__)


def _start() -> str:
    """Check the recipe. Answer whether training needs the front end, and the user's model class."""
    from asrkit.commands.recipes.recipe_start import check_start

    check_start(recipe := _calling_recipe())
    adds_noise = not recipe["pretrained"] and "waveforms" in _augmented(recipe["preprocess_config"])
    needs_front_end = recipe.is_on("on_the_fly") or adds_noise
    return f"{str(needs_front_end).lower()} {_users_model(recipe)}"


def _study(step: str) -> None:
    from asrkit.commands.recipes.study_methods import require_only_a_method
    from asrkit.recipes import distillation, study_steps

    steps = study_steps.STEPS | {"distil": distillation.distil}
    if step not in steps:
        raise UserError(f"a study's steps are {', '.join(steps)}, not '{step}'")
    study = Study(_calling_recipe())
    for run in study.methods if step == "methods" else ():
        if not study.has_fixed_labels(run) and (config := study.config_of(run)):
            require_only_a_method(Path(config), study.shared_objective)
    steps[step](study)


def _training_flags() -> str:
    from asrkit.commands.recipes.training_flags import owners_of_flags  # which imports torch

    return " ".join(owners_of_flags(_calling_recipe()))


def _record(output: str, *inputs: str) -> None:
    """Record the inputs of a file that a stage makes with the shell's own commands."""
    sources, ledger = [Source("input", Path(name)) for name in inputs], Ledger()
    ledger.require_fresh(sources)
    record_output(Path(output), "recipe", ledger.with_digests(sources), {})


def _pretrained(name: str, language: str = "") -> str:
    """Refuse a model that cannot be fine-tuned, and say whether it has tokens of its own.

    Of a model that cannot be fetched, nothing is said.
    """
    from asrkit.families.hub_source import ModelSource, NotFetched
    from asrkit.families.registry import hub_family

    try:
        family = hub_family(name)
        if language:
            family.require_tunable(ModelSource(name), language)
        return str(family.has_own_tokens).lower()
    except NotFetched as error:  # the early stages need no network, and later ones will stop
        logger.warning("%s", error)
        return ""


def _language_for(name: str, language: str) -> str:
    """Answer with the language if the model knows it before fine-tuning. Else it detects one."""
    from asrkit.families.hub_source import ModelSource
    from asrkit.families.registry import hub_family

    return language if hub_family(name).knows(ModelSource(name), language) else ""


def _gpus() -> str:
    from asrkit.machine.devices import gpus_unasked

    return str(gpus_unasked())


def _calling_recipe() -> Recipe:
    return Recipe.read(b"" if sys.stdin.isatty() else sys.stdin.buffer.read())


def _augmented(config: str) -> set[str]:
    """What a preprocessing config changes: waveforms, features or both."""
    from asrkit.features.preprocess import Preprocess

    try:
        preprocess = Preprocess.read(Path(config) if config else None)
    except UserError:  # training names a config's faults
        return set()
    steps = {"waveforms": preprocess.acoustics, "features": preprocess.transforms}
    return {kind for kind in steps if steps[kind]}


def _users_model(recipe: Recipe) -> str:
    """The class that --model-module names, or else the recipe's own training config."""
    name, config = recipe["model_module"], None
    if not (name or recipe["pretrained"]):
        name = configured(recipe["train_config"], "model_module")
        config = Path(recipe["train_config"])
        if ":" not in name or name.startswith("espnet."):  # asrkit's own, by either name
            return ""
    file, colon, class_name = locate_class(name, config).rpartition(":")
    return (os.path.abspath(file) if file.endswith(".py") else file) + colon + class_name


# Each imports only what it needs, since a recipe starts this command many times.
_ACTIONS: dict[str, Callable[..., str | None]] = {
    "start": _start,
    "finished": lambda stage: record_options(_calling_recipe(), int(stage)),
    "own-data": lambda: own_data.import_and_split(_calling_recipe()),
    "import": lambda *words: own_data.import_set(_calling_recipe(), *words),
    "import-kept": lambda: own_data.import_kept(_calling_recipe()),
    "study": _study,
    "seeds": lambda: run_seeds(_calling_recipe()),
    "training-flags": _training_flags,
    "record": _record,
    "pretrained": _pretrained,
    "language-for": _language_for,
    "for-waveforms": lambda config: config if _augmented(config) == {"waveforms"} else "",
    "gpus": _gpus,
}


@dataclass(frozen=True)
class Arguments:
    action: tuple[str, ...] = positional(f"One of {', '.join(_ACTIONS)}, with its arguments.")


OPTIONS = (Arguments,)
OUTPUTS: Outputs = {}


def run(settings: Settings) -> int:
    name, *words = settings.get(Arguments).action
    try:
        inspect.signature(action := _ACTIONS[name]).bind(*words)
    except (KeyError, TypeError):
        cause = "there is no such action with these arguments"
        raise UserError(cause, cure="See --help.") from None
    try:
        answer = action(*words) or ""
    except CalledProcessError as failed:  # one of the recipe's functions, which has said why
        return failed.returncode if failed.returncode > 0 else 128 - failed.returncode
    sys.stdout.buffer.write(os.fsencode(answer))  # a path need not be UTF-8
    return 0
