"""Whether the models of a recipe's earlier stages were trained as run.sh now asks."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from asrkit.files import read_json
from asrkit.provenance.digests import differ
from asrkit.provenance.ledger import Ledger, refuse, shown, start_from
from asrkit.recipes.recipe import DECODING, Recipe
from asrkit.recipes.stage_options import Asked, contradiction
from asrkit.recipes.study import Study
from asrkit.stored.made_from import Source
from asrkit.stored.model_json import FILE_NAME

_FIRST_STUDY_RUN = 7
_RECOGNISER = {"config": "train_config", "preprocess_conf": "preprocess_config"}
_SEED = {"seed": "seed", "minibatches": "N"}
_LENGTH_AND_START = {"epochs": "epochs", "pretrained_model": "pretrained"}


@dataclass(frozen=True)
class _Training:
    """A trained model, and the variable of run.sh behind each of its configs and settings."""

    results: Path
    configs: Mapping[str, str] = field(default_factory=dict)
    settings: Mapping[str, str] = field(default_factory=dict)
    has_flags: bool = False  # it got run.sh's options for asr-train, and no others over them


def require_trained_as_asked(recipe: Recipe, ledger: Ledger) -> None:
    """Refuse a model of an earlier stage that was trained with other configs or options."""
    asked, stage = Asked.of(recipe), recipe.number("stage")
    for training in _trainings(recipe, stage, recipe.number("stop_stage")):
        description = (training.results / FILE_NAME).absolute()
        record = ledger.record_of(description)
        if not (record and description.is_file() and record.stage in range(stage)):
            continue
        assert record.stage is not None
        content = read_json(description)
        stored = content[-1] if isinstance(content, list) else content
        for option, name in training.settings.items():
            then, now = stored.get(option), asked.values.get(name)
            if name in asked.given and now and then is not None and not _agree(then, now):
                refuse(contradiction(record.stage, name, then, now), start_from(record.stage))
        for option, now in recipe.training_flags.items() if training.has_flags else ():
            if (then := stored.get(option)) is not None and not _agree(then, now):
                refuse(contradiction(record.stage, option, then, now), start_from(record.stage))
        read = {s.role: s for s in record.sources if s.kind == "config" and not s.binding}
        for role in {**read, **training.configs}:
            variable = training.configs.get(role, "")
            config = recipe[variable] if variable else ""
            if variable in asked.given:
                cause = _other_config(read.get(role), config, description, ledger)
            else:
                cause = _edited_config(read.get(role), config, description, ledger)
            if cause:
                refuse(cause, start_from(record.stage))


def _trainings(recipe: Recipe, stage: int, stop_stage: int) -> Iterator[_Training]:
    study, results = Study(recipe), Path(recipe["expdir"], "results")
    if recipe.is_on("is_tts_recipe"):
        yield _Training(results, {"config": "tts_config"})
        yield _Training(Path(recipe["vocoder_dir"], "results"), {"config": "vocoder_config"})
        return
    if recipe.is_on("use_lm") and stop_stage >= DECODING:
        yield _Training(Path(recipe["lmexpdir"]), {"config": "lm_config"})
    if not study.has_data or stop_stage < _FIRST_STUDY_RUN:
        yield _Training(results, _RECOGNISER, _SEED | _LENGTH_AND_START, has_flags=True)
        return
    # A study's runs read the seed model's options too, so they may be given others.
    if stage == DECODING:
        yield _Training(results, _RECOGNISER)
    continued = _RECOGNISER | {"config2": "continue_config"}
    for run in study.runs:
        own = {"config3": "oracle_config"} if run == "oracle" else {}
        yield _Training(Path(study.directory(run), "results"), continued | own, _SEED)


def _agree(then: object, now: str) -> bool:
    """A value may be spelt otherwise, and a model's folder may have been moved."""
    if isinstance(then, bool):
        return then == (now.lower() in ("true", "yes", "on", "y", "t", "1"))
    if isinstance(then, int | float):
        with suppress(ValueError):
            return then == float(now)
        return False
    if not isinstance(then, str):
        return True
    is_here = os.path.isabs(then) or os.path.isdir(then) or ".py:" in then
    return then.lower() == now.lower() or (is_here and Path(then).name == Path(now).name)


def _other_config(then: Source | None, config: str, description: Path, ledger: Ledger) -> str:
    """Say how the config that a flag names differs from the one that was used, if it does."""
    if then and config and Path(os.path.abspath(config)) == then.path:
        return _edited_config(then, config, description, ledger)
    if not (then or config):
        return ""
    if then and then.digest == ledger.digest(Source("config", Path(config), "config")):
        return ""
    used = shown(then.path) if then else "no such config"
    return f"{shown(description.parent)} was trained with {used}, and not with {config or 'none'}"


def _edited_config(then: Source | None, config: str, description: Path, ledger: Ledger) -> str:
    """Say that a config was edited since training, if it was.

    A suggestion is made anew at each start, and utils/conf changes with asrkit: neither counts.
    """
    if not then or then.path.is_relative_to(Path("utils").absolute()):
        return ""
    now, trained = then, shown(description.parent)
    cause = f"{shown(then.path)} has changed since {trained} was trained"
    if _is_suggested(then.path):
        if not config or _is_suggested(Path(config)):
            return ""
        now = Source(then.role, Path(os.path.abspath(config)), "config")
        cause = f"{trained} was trained with {shown(then.path)}, before there was {config}"
    is_changed = differ(then.digest, ledger.digest(now))
    return cause if is_changed and not _serves_another(now, description, ledger) else ""


def _is_suggested(config: Path) -> bool:
    return config.absolute().is_relative_to(Path("data/suggested").absolute())


def _serves_another(config: Source, description: Path, ledger: Ledger) -> bool:
    """Whether the file was edited for another experiment, which has then been trained with it."""
    exp, began = Path("exp").absolute(), description.stat().st_mtime
    for other in (*exp.glob(f"*/{FILE_NAME}"), *exp.glob(f"*/results/{FILE_NAME}")):
        record = ledger.record_of(other)
        for source in record.sources if record else ():
            is_todays = source.digest == ledger.digest(config)
            is_later = other.stat().st_mtime > began and source.digest != config.digest
            if source.path == config.path and (is_todays or is_later):
                return True
    return False
