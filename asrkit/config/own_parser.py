"""The argument parser of a user's ESPnet1 class and training script, as options."""

import argparse
import importlib
import inspect
from collections.abc import Mapping
from dataclasses import dataclass, make_dataclass
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

from asrkit.config.fields import option
from asrkit.config.plugins import load_file
from asrkit.errors import UserError

_FOR_TRAIN_ALONE = {  # by the last word of a script's flag
    "json": "Give it as a further --train-json, or as --unlabeled-json.",
    "init": "Give it as --init, or for a second model as --tts-init.",
}


@dataclass(frozen=True)
class TrainScript:
    """A fork's own flags"""

    train_script: Path | None = option(
        None,
        "A fork's asr_train.py. The flags of its get_parser() join the options, for its model and "
        "its updater. Nothing else of it is run.",
    )


@dataclass(frozen=True)
class OwnParser:
    """The script's arguments, or ESPnet1's for a class built on it, and the class's own."""

    kind: Any = None
    script: Path | None = None

    def options(self, taken: frozenset[str]) -> type:
        """Make an options class of all but those `taken`. Values stay text, for `parse`."""
        return _options_of(self, taken)

    def parse(self, options: object, ours: Mapping[str, Any]) -> argparse.Namespace:
        """Build the arguments that ESPnet1 would give. `ours` override the parser's."""
        parser, argv = _parser_of(self), []
        for action in parser._actions:
            for flag in action.option_strings:
                value = getattr(options, flag[2:].replace("-", "_"), None)
                cure = _FOR_TRAIN_ALONE.get(flag.rpartition("-")[2])
                if value and cure and action in parser.of_the_script:
                    cause = f"only the fork's train() reads {flag}, and that is not run"
                    raise UserError(cause, cure=cure)
                if action.nargs == 0:
                    argv += [flag] if value else []
                elif isinstance(value, str):
                    argv.append(f"{flag}={value}")
                elif value:
                    argv += [flag, *value] if action.nargs else [f"{flag}={v}" for v in value]
        parsed = vars(parser.parse_args(argv))
        known = {name: value for name, value in ours.items() if name in parsed}
        return argparse.Namespace(**parsed | known | {"backend": "pytorch"})

    def completed(self, stored: Mapping[str, Any]) -> argparse.Namespace:
        """Add to a model.json's arguments the defaults of those that the class gained later."""
        defaults = {action.dest: action.default for action in _parser_of(self)._actions}
        return argparse.Namespace(**defaults | dict(stored))

    @property
    def name(self) -> str:
        return self.kind.__name__ if self.kind else str(self.script)


@cache
def _parser_of(own: OwnParser) -> Any:
    def refuse(message: str) -> NoReturn:
        raise UserError(message, where=own.name)

    parser: Any = argparse.ArgumentParser()
    if own.script:
        if not (get_parser := getattr(load_file(own.script), "get_parser", None)):
            cure = "Have a function of that name return its parser, as ESPnet1's script does."
            raise UserError("it has no get_parser()", where=own.script, cure=cure)
        is_optional = "required" in inspect.signature(get_parser).parameters
        parser = get_parser(required=False) if is_optional else get_parser()
    elif any(base.__module__.startswith("espnet.") for base in own.kind.__mro__):
        parser = importlib.import_module("espnet.bin.asr_train").get_parser(required=False)
    for action in parser._actions:  # such as --outdir, which is ours to require
        action.required = False
    parser.of_the_script = list(parser._actions)
    if hasattr(own.kind, "add_arguments"):
        own.kind.add_arguments(parser)
    parser.error = refuse
    return parser


@cache
def _options_of(own: OwnParser, taken: frozenset[str]) -> type:
    members: list[tuple[str, Any, Any]] = []
    for action in _parser_of(own)._actions:
        keys = [flag[2:] for flag in action.option_strings if flag.startswith("--")]
        names = [key.replace("-", "_") for key in keys]
        if names and taken.isdisjoint(names) and action.dest != "help":
            field = option(None, " ".join((action.help or "").split()), aliases=tuple(keys[1:]))
            value = bool if action.nargs == 0 else tuple[str, ...] if _is_list(action) else str
            members.append((names[0], value | None, field))
    title = {"__doc__": f"{own.name}, through its own parser"}
    return make_dataclass("Options", members, namespace=title, frozen=True)


def _is_list(action: argparse.Action) -> bool:
    return action.nargs not in (None, "?") or isinstance(action, argparse._AppendAction)
