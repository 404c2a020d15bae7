"""A data directory's `normalization`: the steps that its text has had."""

import json
from collections.abc import Sequence
from pathlib import Path

from asrkit.errors import UserError
from asrkit.files import read_json
from asrkit.stored.versions import VERSION_KEY, require_readable

NORMALIZATION = "normalization"
FORMAT_VERSION = 1


def format_normalization(steps: Sequence[str]) -> str:
    return json.dumps({VERSION_KEY: FORMAT_VERSION, "steps": steps}) + "\n"


def read_normalization(directory: Path) -> tuple[str, ...]:
    path = directory / NORMALIZATION
    if not path.exists():
        return ()
    content = read_json(path)
    if isinstance(content, dict):
        require_readable(content, FORMAT_VERSION, path)
        if isinstance(content.get("steps"), list):
            return tuple(map(str, content["steps"]))
    raise UserError("lists no steps", where=path, cure="Import the data again.")
