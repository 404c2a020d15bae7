"""Which of a study's models to ship."""

from collections.abc import Iterable
from pathlib import Path

from asrkit.formats.decode_dirs import leading_errors


def fewest_errors(decode_dirs: Iterable[Path]) -> Path:
    """Find the experiment whose decode directories have the fewest errors. Of equals, the first."""
    errors: dict[Path, int] = {}
    for directory in decode_dirs:
        errors[directory.parent] = errors.get(directory.parent, 0) + leading_errors(directory)
    return min(errors, key=errors.__getitem__)
