"""A decode directory's `score.json`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from asrkit.errors import UserError
from asrkit.files import read_json, write_json
from asrkit.stored.versions import VERSION_KEY, require_readable

SCORE_FILE = "score.json"
FORMAT_VERSION = 1


def write_scores(directory: Path, words: Mapping[str, Any], characters: Mapping[str, Any]) -> None:
    content = {VERSION_KEY: FORMAT_VERSION, "word": words, "char": characters}
    write_json(directory / SCORE_FILE, content)


def read_scores(directory: Path) -> dict[str, Any]:
    match read_json(path := directory / SCORE_FILE):
        case {"word": dict(), "char": dict()} as scores:
            require_readable(scores, FORMAT_VERSION, path)
            return dict(scores)
    raise UserError("this does not hold scores", where=path, cure="Decode the set again.")
