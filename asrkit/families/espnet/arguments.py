"""The class's own argument parser, as options."""

import argparse
import importlib
from collections.abc import Mapping
from dataclasses import make_dataclass
from functools import cache
from typing import Any, NoReturn

from asrkit.config import option
from asrkit.errors import UserError


def is_espnets(kind: type) -> bool:
    return any(base.__module__.startswith("espnet.") for base in kind.__mro__)


@cache
def _parser_of(kind: Any) -> argparse.ArgumentParser:
    def refuse(message: str) -> NoReturn:
        raise UserError(message, where=kind.__name__)

    parser: Any = argparse.ArgumentParser()
    if is_espnets(kind):
        parser = importlib.import_module("espnet.bin.asr_train").get_parser(required=False)
    if hasattr(kind, "add_arguments"):
        kind.add_arguments(parser)
    parser.error = refuse
    return parser


@cache
def options_of(kind: type, taken: frozenset[str]) -> type:
    """Make an options class of the arguments of the class and of ESPnet1, except those `taken`.

    Values stay text here, for the class's own parser to read.
    """
    members: list[tuple[str, Any, Any]] = []
    for action in _parser_of(kind)._actions:
        keys = [flag[2:] for flag in action.option_strings if flag.startswith("--")]
        names = [key.replace("-", "_") for key in keys]
        if names and taken.isdisjoint(names) and action.dest != "help":
            field = option(None, " ".join((action.help or "").split()), aliases=tuple(keys[1:]))
            value = bool if action.nargs == 0 else tuple[str, ...] if _is_list(action) else str
            members.append((names[0], value | None, field))
    title = {"__doc__": f"{kind.__name__}, through ESPnet1's parser"}
    return make_dataclass("Options", members, namespace=title, frozen=True)


def namespace_for(kind: type, options: object, ours: Mapping[str, Any]) -> argparse.Namespace:
    """Build the arguments that ESPnet1 would give the class. `ours` override its parser's."""
    parser, argv = _parser_of(kind), []
    for action in parser._actions:
        for flag in action.option_strings:
            value = getattr(options, flag[2:].replace("-", "_"), None)
            if action.nargs == 0:
                argv += [flag] if value else []
            elif isinstance(value, str):
                argv.append(f"{flag}={value}")
            elif value:
                argv += [flag, *value] if action.nargs else [f"{flag}={item}" for item in value]
    parsed = vars(parser.parse_args(argv))
    known = {name: value for name, value in ours.items() if name in parsed}
    return argparse.Namespace(**parsed | known | {"backend": "pytorch"})


def completed(kind: type, stored: Mapping[str, Any]) -> argparse.Namespace:
    """Add to a model.json's arguments the defaults of those that the class gained later."""
    defaults = {action.dest: action.default for action in _parser_of(kind)._actions}
    return argparse.Namespace(**defaults | dict(stored))


def _is_list(action: argparse.Action) -> bool:
    return action.nargs not in (None, "?") or isinstance(action, argparse._AppendAction)
