"""A packed model: one directory with all that turns sound into text, and nothing that runs."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asrkit.config import Settings
from asrkit.errors import UserError
from asrkit.files import PARTIAL_SUFFIX, read_json, write_json
from asrkit.stored.versions import VERSION_KEY, require_readable

FORMAT_VERSION = 1
MANIFEST, WEIGHTS, PIECES = "pack.json", "model.safetensors", "pieces.model"
LM, WORD_LM = "lm", "word_lm"  # folders, each with weights and a description of its own
NGRAM = "ngram.arpa"  # gzipped if it came so


@dataclass(frozen=True)
class Pack:
    directory: Path
    manifest: dict[str, Any]

    @classmethod
    def open(cls, directory: Path) -> "Pack":
        """Check that every file is there and as it was packed."""
        match manifest := read_json(path := directory / MANIFEST):
            case {"asrkit_format": int()}:
                require_readable(manifest, FORMAT_VERSION, path)
        if not (isinstance(manifest, dict) and isinstance(manifest.get("sha256"), dict)):
            raise UserError("this does not describe a packed model", where=path)
        for name, checksum in manifest["sha256"].items():
            if not (directory / name).is_file() or _sha256(directory / name) != checksum:
                cure = "Copy the whole directory again."
                raise UserError("is missing or damaged", where=directory / name, cure=cure)
        return cls(directory, manifest)

    def settings(self, section: str) -> Settings:
        return Settings.from_stored(self.manifest.get(section, {}), self.directory / MANIFEST)

    def file(self, name: str) -> Path | None:
        return self.directory / name if name in self.manifest["sha256"] else None


@contextmanager
def packing(directory: Path, manifest: dict[str, Any]) -> Iterator[Path]:
    """Yield a folder to fill, which takes the place of `directory` only once it is whole."""
    directory = directory.resolve()
    _require_replaceable(directory)
    new, old = (directory.with_name(f".{directory.name}{end}") for end in (PARTIAL_SUFFIX, ".old"))
    shutil.rmtree(new, ignore_errors=True)
    try:
        yield new
        checksums = {name: _sha256(new / name) for name in _files_in(new)}
        write_json(new / MANIFEST, {VERSION_KEY: FORMAT_VERSION, "sha256": checksums} | manifest)
        if directory.exists():
            shutil.rmtree(old, ignore_errors=True)
            directory.rename(old)
        new.rename(directory)
        shutil.rmtree(old, ignore_errors=True)
    finally:
        shutil.rmtree(new, ignore_errors=True)


def _require_replaceable(directory: Path) -> None:
    if directory.is_file():
        raise UserError("is a file", where=directory, cure="Name a directory.")
    packed = read_json(path).get("sha256", ()) if (path := directory / MANIFEST).exists() else ()
    if others := sorted({*_files_in(directory)} - {MANIFEST, *packed}):
        cure = "Move that away, or choose another directory."
        raise UserError(
            f"holds '{others[0]}', which packing would lose", where=directory, cure=cure
        )


def _files_in(directory: Path) -> list[str]:
    return [
        p.relative_to(directory).as_posix() for p in sorted(directory.rglob("*")) if p.is_file()
    ]


def _sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()
