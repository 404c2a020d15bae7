"""Kaldi tables: lines of `<key> <value>`."""

import unicodedata
from collections.abc import Mapping
from pathlib import Path

from asrkit.errors import UserError, some
from asrkit.files import read_text, write_text


def read_table(path: Path) -> dict[str, str]:
    """Return the table sorted by key. A line that is repeated counts once."""
    rows: dict[str, tuple[str, int]] = {}
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not line.strip():
            continue
        key, *rest = line.strip().split(maxsplit=1)
        value = rest[0] if rest else ""
        first_value, first_number = rows.setdefault(key, (value, number))
        if first_value.split() != value.split():
            raise UserError(
                f"'{key}' is '{value}' here but '{first_value}' on line {first_number}",
                where=f"{path}:{number}",
                cure="Keep one of the two lines.",
            )
    return {key: rows[key][0] for key in sorted(rows)}


def normalize_text(text: str) -> str:
    """The one normalisation of training and scoring: NFC, and one plain space between words."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def read_transcripts(path: Path) -> dict[str, str]:
    return {key: normalize_text(text) for key, text in read_table(path).items()}


def write_table(path: Path, table: Mapping[str, object]) -> None:
    # Code point order is the byte order of UTF-8, which is what Kaldi's C locale asks for.
    write_text(path, "".join(f"{key} {table[key]}".rstrip() + "\n" for key in sorted(table)))


def require_same_keys(tables: Mapping[Path, Mapping[str, object]]) -> None:
    """Refuse tables that do not describe the same utterances."""
    (first_path, first), *others = tables.items()
    for path, table in others:
        problems = [
            f"{len(ids)} of the ids in {having} are not in {lacking} ({some(sorted(ids))})"
            for ids, having, lacking in (
                (first.keys() - table.keys(), first_path, path),
                (table.keys() - first.keys(), path, first_path),
            )
            if ids
        ]
        if problems:
            raise UserError("; ".join(problems), cure="Add the missing lines or remove the others.")
