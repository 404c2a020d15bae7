"""`.NAME.made_from`: the record, beside an output, of what that output was made from."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from asrkit.errors import UserError
from asrkit.files import read_json, write_json
from asrkit.stored.versions import VERSION_KEY, require_readable

FORMAT_VERSION = 2
SUFFIX = ".made_from"
Kind = Literal[
    "file", "table", "scp", "data.json", "config", "weights", "training", "corpus", "model"
]


@dataclass(frozen=True)
class Source:
    role: str  # the option or the table that it was
    path: Path
    kind: Kind = "file"  # how its digest is taken
    binding: bool = True  # otherwise a change only gets a warning
    digest: str = ""


@dataclass(frozen=True)
class Record:
    command: str
    stage: int | None  # of the recipe that ran the command
    sources: Sequence[Source]
    settings: Mapping[str, Any] = field(default_factory=dict)  # that later steps must agree with
    digest: str = ""  # the output's own, where that is slow or impossible to take from it
    checksum: str = ""  # of its bytes: the record does not speak for a file that was edited since


def record_path(output: Path) -> Path:
    return output.with_name(f".{output.name}{SUFFIX}")


def write_record(output: Path, record: Record) -> None:
    """Write an output's record with relative paths, and absolute ones too for outside sources."""
    content = asdict(record)
    for source in content["sources"]:
        absolute = os.path.abspath(source["path"])
        source["path"] = os.path.relpath(absolute, output.parent)
        if not Path(absolute).is_relative_to(Path.cwd()):
            source["absolute"] = absolute
    write_json(record_path(output), {VERSION_KEY: FORMAT_VERSION, **content})


def read_record(output: Path) -> Record | None:
    if not output.name or not os.path.isfile(path := record_path(output)):
        return None
    content = read_json(path)
    try:
        require_readable(content, FORMAT_VERSION, path)
        del content[VERSION_KEY]
        content.pop("status", None)  # a size and times, which the cache of digests has too
        sources = [_read_source(stored, output.parent) for stored in content.pop("sources")]
        return Record(**content, sources=sources)
    except (AttributeError, KeyError, TypeError):
        raise UserError("this record is damaged", where=path, cure="Remove it.") from None


def _read_source(stored: dict[str, Any], directory: Path) -> Source:
    # Not resolve(): exp/ and dump/ are often links to another disk.
    path, absolute = os.path.abspath(directory / stored.pop("path")), stored.pop("absolute", None)
    # A path that only leads up, as to a folder that held the recipe, exists from anywhere.
    if absolute and not (os.path.exists(path) and Path(path).name == Path(absolute).name):
        path = absolute
    return Source(path=Path(path), **stored)
