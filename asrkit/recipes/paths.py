"""Finding what a user names to run.sh, which works in the recipe's directory."""

import os

CALLED_FROM = "ASRKIT_CALLED_FROM"  # utils/recipe.sh sets it


def locate(path: str, *, is_imported: bool = False) -> str:
    """A relative path is the recipe's own, or else from where run.sh was called.

    What a recipe imports is looked for in the other order: `.` and `data` are then the user's.
    """
    if not path:
        return path
    places = [path, os.path.join(os.environ.get(CALLED_FROM, ""), path)]
    return next(filter(os.path.exists, reversed(places) if is_imported else places), path)


def locate_class(name: str) -> str:
    """`file.py:Class` with its file's whole path. `package.module:Class` stays as it is."""
    file, colon, class_name = name.rpartition(":")
    return os.path.abspath(locate(file)) + colon + class_name if file.endswith(".py") else name
