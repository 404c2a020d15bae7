"""A data directory's `normalization`: the steps that its text has had."""

import json
from collections.abc import Sequence
from pathlib import Path

from asrkit.errors import UserError
from asrkit.files import read_json, write_text
from asrkit.stored.versions import VERSION_KEY, require_readable

NORMALIZATION = "normalization"
FORMAT_VERSION = 3
NO_NFC, LANGUAGE, NUMBERS = "no-nfc", "language=", "numbers"


def is_convention(step: str) -> bool:
    """Whether whatever later reads the text must apply this step too."""
    return step == NO_NFC or step.startswith(LANGUAGE)


def format_normalization(steps: Sequence[str]) -> str:
    return json.dumps({VERSION_KEY: FORMAT_VERSION, "steps": steps}) + "\n"


def write_normalization(directory: Path, steps: Sequence[str]) -> None:
    if steps:
        write_text(directory / NORMALIZATION, format_normalization(steps))
    else:
        (directory / NORMALIZATION).unlink(missing_ok=True)


def read_normalization(directory: Path) -> tuple[str, ...]:
    path = directory / NORMALIZATION
    if not path.is_file():
        return ()
    content = read_json(path)
    if isinstance(content, dict):
        require_readable(content, FORMAT_VERSION, path)
        if isinstance(content.get("steps"), list):
            return tuple(map(str, content["steps"]))
    raise UserError("lists no steps", where=path, cure="Import the data again.")
