"""Loading a user's class, named as `file.py:Class` or `package.module:Class`."""

import importlib
import importlib.util
import sys
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from asrkit.errors import UserError, did_you_mean


def load_class(name: str, base: type) -> Any:
    place, _, class_name = name.rpartition(":")
    if not place:
        raise UserError("expected file.py:Class or package.module:Class", where=name)
    module = load_file(Path(place)) if place.endswith(".py") else _import(place)
    found = getattr(module, class_name, None)
    if found is None:
        hint = did_you_mean(class_name, vars(module))
        raise UserError(f"has no class '{class_name}'", where=place, cure=hint)
    if not (isinstance(found, type) and issubclass(found, base)):
        package = base.__module__.partition(".")[0]
        raise UserError(f"is not a subclass of {package}.{base.__name__}", where=name)
    return found


def _import(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        cure = "Install it, put it on PYTHONPATH, or name its file."
        raise UserError(f"cannot be imported ({error})", where=name, cure=cure) from None


def load_file(path: Path) -> ModuleType:
    return _load_once(path.absolute())


@cache
def _load_once(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"asrkit_plugin_{path.stem}", path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise UserError("there is no such file", where=path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
