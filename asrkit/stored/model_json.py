"""The versions of `model.json`.

A reader skips the keys that it does not know, since most only record how the model was trained.
Version 2 lists under `requires` those that it may not skip.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from asrkit.config.limits import MAX_WIDTH
from asrkit.errors import UserError, some
from asrkit.stored import versions
from asrkit.stored.versions import VERSION_KEY

FILE_NAME = "model.json"
ESPNET2_FILES = ("meta.yaml", "config.yaml")  # that describe its packed model, and its experiment
FORMAT_VERSION = 2
WEIGHTS_NAME = re.compile(r"snapshot\..+|.+\.(best|safetensors|pth?)")  # of the files beside it


def stamp(needed: Iterable[str] = ()) -> dict[str, Any]:
    """The format's own keys: its version, and the `needed` keys, which no reader may skip."""
    return {VERSION_KEY: FORMAT_VERSION, "requires": sorted(set(needed))}


def require_readable(arguments: Mapping[str, Any], where: object) -> None:
    versions.require_readable(arguments, FORMAT_VERSION, where)


def require_known(arguments: Mapping[str, Any], known: Collection[str], where: object) -> None:
    """Refuse a model that requires a key which this reader does not know, or which it lacks."""
    listed = arguments.get("requires", []) if VERSION_KEY in arguments else []
    required = words_in(listed, "requires", where)
    if missing := [key for key in required if key not in arguments]:
        raise UserError(f"its {missing[0]} is missing", where=where, cure="Copy it again.")
    if unknown := [key for key in required if key not in known]:
        cure = "Upgrade asrkit, or name the class that it was trained with."
        raise UserError(f"it needs {some(unknown)}, which is unknown here", where=where, cure=cure)


def words_in(value: object, key: str, where: object) -> list[str]:
    if not (isinstance(value, list) and all(isinstance(word, str) for word in value)):
        raise UserError(f"its '{key}' is not a list of strings", where=where)
    return value


def tokens_in(value: object, key: str, where: object) -> list[str]:
    if len(tokens := words_in(value, key, where)) < 2:
        raise UserError(f"its '{key}' lists no tokens", where=where)
    return tokens


def size_in(value: object, name: str, where: object, at_least: int = 1) -> int:
    if not (type(value) is int and at_least <= value <= MAX_WIDTH):
        raise UserError(f"its {name} must be from {at_least} to {MAX_WIDTH:,}", where=where)
    return value
