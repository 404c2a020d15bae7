"""`NAME.drafts.json`: where each sentence in a round's audio file was taken from."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from asrkit.errors import UserError
from asrkit.files import read_json, write_json
from asrkit.stored.versions import VERSION_KEY, require_readable

FORMAT_VERSION = 1
SUFFIX = ".drafts.json"


@dataclass(frozen=True)
class Origin:
    """A sentence that starts `at` seconds into the round's audio, and at `start` in `entry`."""

    at: float
    seconds: float
    entry: str  # as in wav.scp
    start: float
    channel: int | None
    side: int | None
    speaker: str


def origins_file(beside: Path) -> Path:
    """Name the file that goes with a round's audio or its spreadsheet."""
    return beside.with_name(beside.stem + SUFFIX)


def write_origins(path: Path, origins: Sequence[Origin]) -> None:
    write_json(path, {VERSION_KEY: FORMAT_VERSION, "sentences": [*map(asdict, origins)]})


def read_origins(path: Path) -> list[Origin]:
    try:
        require_readable(content := read_json(path), FORMAT_VERSION, path)
        return [Origin(**each) for each in content["sentences"]]
    except (AttributeError, KeyError, TypeError):
        cure = "Put back the one that `asrkit draft` wrote."
        raise UserError("does not list a round's sentences", where=path, cure=cure) from None
