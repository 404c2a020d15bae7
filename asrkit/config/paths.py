"""Finding the files that a user names, though run.sh works in its recipe's directory."""

import os
import re
from pathlib import Path

CALLED_FROM = "ASRKIT_CALLED_FROM"  # utils/recipe.sh sets it


def locate(path: str) -> str:
    """Find a relative path in the recipe, or else in the folder that run.sh was called from."""
    places = [path, os.path.join(os.environ.get(CALLED_FROM, ""), path)] if path else []
    return next(filter(os.path.exists, places), path)


def class_names(listed: str) -> list[str]:
    """Split `name,file.py:Class,...` at its commas, but not at those within a path."""
    return re.findall(r"[\s,]*([\w-]+|.+?:\w+|[^,]*[^\s,])\s*(?:,|$)", listed.strip(" ,"))


def locate_class(name: str, config: Path | None = None) -> str:
    """Find the file of each `file.py:Class`, also beside the config that names it."""
    given = class_names(name) if ".py:" in name else []
    located = [_located(each, config) for each in given]
    return name if located == given else ",".join(located)  # any option's value comes here


def _located(name: str, config: Path | None) -> str:
    file, _, class_name = name.rpartition(":")
    if not (file.endswith(".py") and class_name.isidentifier()):
        return name
    places = [locate(file), *([str(config.parent / file)] if config else [])]
    return f"{next(filter(os.path.isfile, places), file)}:{class_name}"
