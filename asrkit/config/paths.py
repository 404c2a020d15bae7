"""Finding the files that a user names, though run.sh works in its recipe's directory."""

import os
from pathlib import Path

CALLED_FROM = "ASRKIT_CALLED_FROM"  # utils/recipe.sh sets it


def locate(path: str, *, is_imported: bool = False) -> str:
    """A relative path is the recipe's own, or else from where run.sh was called.

    What a recipe imports is looked for in the other order: `.` and `data` are then the user's.
    """
    if not path:
        return path
    places = [path, os.path.join(os.environ.get(CALLED_FROM, ""), path)]
    return next(filter(os.path.exists, reversed(places) if is_imported else places), path)


def locate_class(name: str, config: Path | None = None) -> str:
    """Find the file of `file.py:Class`, also beside the config that names it. All else stays."""
    file, _, class_name = name.rpartition(":")
    if not (file.endswith(".py") and class_name.isidentifier()):
        return name
    places = [locate(file), *([str(config.parent / file)] if config else [])]
    return f"{next(filter(os.path.isfile, places), file)}:{class_name}"
