"""A decode directory's `score.json`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from asrkit.errors import UserError
from asrkit.files import read_json, write_json
from asrkit.stored.versions import VERSION_KEY, require_readable

SCORE_FILE = "score.json"
FORMAT_VERSION = 2


def write_scores(
    directory: Path, words: Mapping[str, Any], characters: Mapping[str, Any], unit: str = "word"
) -> None:
    """Write the totals. `unit` is that of the leading rate; with words, spaces are characters."""
    characters = {**characters, "spaces": unit == "word"}
    content = {VERSION_KEY: FORMAT_VERSION, "unit": unit, "word": words, "char": characters}
    write_json(directory / SCORE_FILE, content)


def read_scores(directory: Path) -> dict[str, Any]:
    """Read a decode directory's scores. Version 1 has no `unit`, and never counted spaces."""
    match read_json(path := directory / SCORE_FILE):
        case {"word": dict(), "char": dict(characters)} as scores:
            require_readable(scores, FORMAT_VERSION, path)
            return {**scores, "char": {"spaces": False} | characters}
    raise UserError("this does not hold scores", where=path, cure="Decode the set again.")
