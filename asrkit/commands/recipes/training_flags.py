"""The flags of run.sh that are none of its variables, and so are options of asr-train."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from asrkit.commands.catalog import load_command
from asrkit.commands.recipes.study_methods import options_of_the_control
from asrkit.commands.training.asr_objectives import OBJECTIVES
from asrkit.config import Settings
from asrkit.config.fields import fields_of, names_in
from asrkit.errors import UserError, did_you_mean
from asrkit.recipes.recipe import Recipe

# The recipe gives these itself, and its checks for leaks and stale results rest on them.
_THE_RECIPES = (
    *("outdir", "dict", "cmvn", "fbank_conf", "preprocess_conf", "config2", "config3", "init"),
    *("train_json", "valid_json", "unlabeled_json", "unpaired_json", "keep_json", "tts_model"),
    "pretrained_model",
)


def owners_of_flags(recipe: Recipe) -> list[str]:
    """Refuse a mistake. Return for each flag the methods that alone take it, with commas, or -."""
    words = recipe.variables["training_words"]
    classes = [*load_command("asr-train").documented_options, *_users_own(recipe, words)]
    fields = {name: field for kind in classes for field in fields_of(kind) for name in field.names}
    shared, owners = options_of_the_control(["cr_ctc"]), []
    for flag, value in zip(words[::2], words[1::2], strict=True):
        name = flag.removeprefix("--").replace("-", "_")
        if name not in fields:
            known = [n for n in (*recipe.variables, *fields) if not n.startswith("asked_")]
            hint = did_you_mean(flag, (f"--{each.replace('_', '-')}" for each in known))
            raise UserError(f"invalid option {flag}", cure=hint or "See --help.")
        if name in _THE_RECIPES:
            raise UserError(f"the recipe chooses {flag} itself", cure="See --help.")
        Settings.from_command_line([f"{flag}={value}"], []).value(fields[name])
        takers = [method for method, kind in OBJECTIVES.items() if name in names_in([kind.Options])]
        owners.append(",".join(takers) if takers and name not in shared else "-")
    return owners


def _users_own(recipe: Recipe, words: Sequence[str]) -> list[type]:
    """Return the options of any class of the user's, which a flag or a config names."""
    classes: list[type] = []
    model = ["--model-module", recipe["model_module"]] if recipe["model_module"] else []
    for config in (recipe["train_config"], "conf/train.yaml", "conf/fine_tune.yaml"):
        given = [*(["--config", config] if Path(config).is_file() else []), *model, *words]
        with suppress(UserError):  # which training will name
            classes += load_command("asr-train").option_classes(given)[1]
    return classes
