"""Giving a fork of ESPnet1's updater the streams, models and optimisers that it asks for."""

from dataclasses import dataclass
from pathlib import Path

from torch import nn

from asrkit.commands.training.running import ProcessOptions
from asrkit.compat import espnet1
from asrkit.compat.forks.runner import SUB, TTS
from asrkit.config import Settings, option
from asrkit.config.own_parser import OwnParser
from asrkit.config.plugins import load_class
from asrkit.errors import UserError
from asrkit.files import read_json
from asrkit.objectives.task import AsrTask
from asrkit.stored.model_json import FILE_NAME
from asrkit.training.objective import Objective, OptimizerSpec
from asrkit.training.optimizer import OptimizerName, OptimizerOptions
from asrkit.weights.files import load_into
from asrkit.weights.transfer import names_under

_TTS_ADAM_RATE = 1e-4


@dataclass(frozen=True)
class ForkOptions:
    """For an --updater that subclasses asrkit.compat.espnet1.CustomUpdater"""

    unlabeled_json: Path | None = option(None, "The data.json behind get_iterator('sub').")
    tts_init: Path | None = option(
        None, "The weights that a second model starts from, with ESPnet1's model.json beside them."
    )
    tts_model_module: str | None = option(None, "The class of tts-init, as file.py:Class.")
    tts_opt_mods: tuple[str, ...] = option(
        (),
        "The modules that get_optimizer('tts_opt') trains, with commas between. If not given, the "
        "second model, or else the model's children whose names start with tts.",
    )
    tts_opt: OptimizerName = option("adam", "The optimiser that get_optimizer('tts_opt') gives.")
    tts_lr: float | None = option(
        None, "Learning rate of tts-opt: else 0.0001 for adam, and otherwise as lr.", at_least=0
    )

    def __post_init__(self) -> None:
        if bool(self.tts_init) != bool(self.tts_model_module):
            cure = "A model.json never chooses code to run, so name the class too."
            raise UserError("tts-init and tts-model-module go together", cure=cure)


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
    trained = [p for name, p in parameters.items() if name.startswith("tts") and p.requires_grad]
    if options.tts_init and options.tts_model_module:
        objective.second_model = _second_model(options.tts_init, options.tts_model_module)
        trained = [*objective.second_model.parameters()]
    trained = [parameters[n] for n in names_under(options.tts_opt_mods, parameters)] or trained
    if trained:
        is_usual = options.tts_lr is None and options.tts_opt == "adam"
        own = OptimizerOptions(
            opt=options.tts_opt, lr=_TTS_ADAM_RATE if is_usual else options.tts_lr
        )
        objective.optimizers[TTS] = OptimizerSpec(trained, own)


def _second_model(weights: Path, name: str) -> nn.Module:
    kind = load_class(name, nn.Module)
    match read_json(description := weights.with_name(FILE_NAME)):
        case [int(input_size), int(output_size), dict(arguments)]:
            model: nn.Module = kind(input_size, output_size, OwnParser(kind).completed(arguments))
        case _:
            raise UserError("this does not describe a model of ESPnet1's", where=description)
    load_into(model, weights)
    return model
