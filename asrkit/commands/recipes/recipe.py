"""Work out names and paths for a recipe's stages, which call this. Users need not."""

import inspect
import logging
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from asrkit.commands.outputs import Outputs
from asrkit.commands.recipes.recipe_start import take_up
from asrkit.commands.recipes.stage_options import (
    Asked,
    data_directories,
    later_products,
    record_options,
)
from asrkit.config import Settings, positional
from asrkit.config.paths import locate
from asrkit.errors import UserError
from asrkit.formats.training_log import read_log
from asrkit.provenance.ledger import Ledger, record_output
from asrkit.recipes import shell
from asrkit.recipes.layout import Layout
from asrkit.recipes.variables import Variables
from asrkit.recipes.verdict import fewest_errors
from asrkit.stored.made_from import Source

logger = logging.getLogger(__name__)
_SUGGESTED = ("fbank", "train", "lm", "decode", "continue")


def names(*assignments: str) -> str:
    from asrkit.features.preprocess import Preprocess  # slow to import, for the other actions

    values = _values(assignments)
    variables, config = Variables.settle(values), locate(values["preprocess_config"])
    preprocess = Preprocess()
    with suppress(UserError):  # training names a config's faults
        preprocess = Preprocess.read(Path(config) if config else None)
    if variables.pretrained and preprocess.acoustics and not preprocess.transforms:
        variables = replace(variables, preprocess_config=config)
    augments_features = bool(preprocess.acoustics) and not variables.pretrained
    needs_front_end = variables.on_the_fly or augments_features
    definitions = shell.definitions(variables)
    take_up(Layout(variables), Asked.read(values), int(values["stage"]), int(values["stop_stage"]))
    return definitions + shell.assignment("train_with_cmvn", needs_front_end)


def finished(stage: str, *assignments: str) -> str:
    """Record the options that a stage has run with."""
    values = _values(assignments)
    asked = Asked.read(values)
    if int(stage) == 0:
        products = [data_directories(values["train_set"], asked)]
    else:
        later = later_products(Layout(Variables.settle(values)))
        products = [product for product in later if product.stage == int(stage)]
    record_options(products, asked)
    return ""


def configs(suggestions: str, *assignments: str) -> str:
    """Choose each config that no flag gave: the one in conf/, or else the suggested one."""
    values = _values(assignments)
    stems = {f"{stem}_config": stem for stem in _SUGGESTED if not values[f"{stem}_config"]}
    if "train_config" in stems and values["pretrained"]:
        stems["train_config"] = "fine_tune"
    if values["preprocess_config"] == "suggested":
        stems["preprocess_config"] = "specaug"

    def choose(stem: str) -> str:
        files = f"conf/{stem}.yaml", f"conf/{stem}.conf", f"{suggestions}/{stem}.yaml"
        return next((file for file in files if Path(file).exists()), "")

    return "".join(shell.assignment(name, choose(stem)) for name, stem in stems.items())


def path(given: str) -> str:
    return locate(given)


def source(given: str) -> str:
    return locate(given, is_imported=True)


def latest(key: str, log: str) -> str:
    return next((str(entry[key]) for entry in reversed(read_log(Path(log))) if key in entry), "")


def best(*decode_dirs: str) -> str:
    return str(fewest_errors(map(Path, decode_dirs)))


def pretrained(name: str) -> str:
    """Refuse a model that cannot be fine-tuned, and say whether it has tokens of its own."""
    from asrkit.families.hub_source import NotFetched  # these import torch
    from asrkit.families.registry import hub_family

    try:
        return str(hub_family(locate(name)).has_own_tokens).lower()
    except NotFetched as error:  # the early stages need no network, and later ones will stop
        logger.warning("%s", error)
        return "false"


def method(config: str) -> str:
    """Refuse a method's config that sets what the runs of a study share."""
    from asrkit.commands.recipes.study_methods import require_only_a_method  # this imports torch

    require_only_a_method(Path(config))
    return ""


def gpus() -> str:
    from asrkit.machine.devices import gpus_unasked  # this imports torch

    return str(gpus_unasked())


def record(output: str, *inputs: str) -> str:
    """For a file that a stage makes with the shell's own commands."""
    sources, ledger = [Source("input", Path(name)) for name in inputs], Ledger()
    ledger.require_fresh(sources)
    record_output(Path(output), "recipe", ledger.with_digests(sources), {})
    return ""


def _values(assignments: tuple[str, ...]) -> dict[str, str]:
    return {name: value for name, _, value in (each.partition("=") for each in assignments)}


ACTIONS: dict[str, Callable[..., str]] = {
    action.__name__: action
    for action in (
        *(names, finished, configs, path, source, record),
        *(latest, best, pretrained, method, gpus),
    )
}


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    action: str = positional(f"What the stage asks for: {', '.join(ACTIONS)}.")
    words: tuple[str, ...] = positional("After --: the action's arguments.")


OPTIONS = (Arguments,)
OUTPUTS: Outputs = {}


def run(settings: Settings) -> None:
    arguments = settings.get(Arguments)
    try:
        inspect.signature(action := ACTIONS[arguments.action]).bind(*arguments.words)
    except (KeyError, TypeError):
        raise UserError(
            "there is no such action with these arguments", cure="See --help."
        ) from None
    sys.stdout.buffer.write(os.fsencode(action(*arguments.words)))  # a path need not be UTF-8
