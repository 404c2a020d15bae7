"""Giving a fork of ESPnet1's updater the streams and optimisers that it asks for."""

from dataclasses import dataclass
from pathlib import Path

from asrkit.commands.training.running import ProcessOptions
from asrkit.compat import espnet1
from asrkit.compat.forks.runner import SUB, TTS
from asrkit.config import Settings, option
from asrkit.config.plugins import load_class
from asrkit.objectives.task import AsrTask
from asrkit.training.objective import Objective, OptimizerSpec
from asrkit.training.optimizer import OptimizerOptions
from asrkit.weights.transfer import names_under


@dataclass(frozen=True)
class ForkOptions:
    """For an --updater that subclasses asrkit.compat.espnet1.CustomUpdater"""

    unlabeled_json: Path | None = option(None, "The data.json behind get_iterator('sub').")
    tts_opt_mods: tuple[str, ...] = option(
        (),
        "The modules that get_optimizer('tts_opt') trains, with commas between. If not given, the "
        "model's children whose names start with tts.",
    )
    tts_lr: float = option(1e-4, "Learning rate of tts_opt, which is Adam.", at_least=0)


def chosen_fork(settings: Settings) -> type[espnet1.CustomUpdater] | None:
    if name := settings.get(ProcessOptions).updater:
        kind = load_class(name, object)
        return kind if issubclass(kind, espnet1.CustomUpdater) else None
    return None


def fork_options(kind: type) -> list[type]:
    return [ForkOptions, *([kind.Options] if hasattr(kind, "Options") else [])]


def equip(objective: Objective, task: AsrTask, options: ForkOptions) -> None:
    if options.unlabeled_json:
        objective.streams[SUB] = task.open_stream(SUB, options.unlabeled_json)
    parameters = dict(objective.model.named_parameters())
    usual = [name for name, p in parameters.items() if name.startswith("tts") and p.requires_grad]
    if names := names_under(options.tts_opt_mods, parameters) or usual:
        adam = OptimizerOptions(opt="adam", lr=options.tts_lr)
        objective.optimizers[TTS] = OptimizerSpec([parameters[name] for name in names], adam)
