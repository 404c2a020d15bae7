"""Kaldi tables: lines of `<key> <value>`."""

import unicodedata
from collections.abc import Collection, Mapping
from pathlib import Path

from asrkit.errors import UserError, some
from asrkit.files import read_text, write_text
from asrkit.stored.normalization import NO_NFC, read_normalization


def read_table(path: Path) -> dict[str, str]:
    """Return the table sorted by key. A line that is repeated counts once."""
    table, conflicts = scan_table(path)
    if conflicts:
        raise next(iter(conflicts.values()))
    return table


def scan_table(path: Path) -> tuple[dict[str, str], dict[str, UserError]]:
    """Return the table with each key's first value, and an error for each key that has two."""
    rows: dict[str, tuple[str, int]] = {}
    conflicts = {}
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not line.strip():
            continue
        key, *rest = line.strip().split(maxsplit=1)
        value = rest[0] if rest else ""
        first_value, first_number = rows.setdefault(key, (value, number))
        if first_value.split() != value.split():
            conflicts[key] = UserError(
                f"'{key}' is '{value}' here but '{first_value}' on line {first_number}",
                where=f"{path}:{number}",
                cure="Keep one of the two lines.",
            )
    return {key: rows[key][0] for key in sorted(rows)}, conflicts


def normalize_text(text: str, nfc: bool = True) -> str:
    """The one normalisation of training and scoring: NFC, and one plain space between words."""
    return " ".join((unicodedata.normalize("NFC", text) if nfc else text).split())


def read_transcripts(path: Path) -> dict[str, str]:
    """Read a table of transcripts, in NFC unless the `normalization` beside it turns that off."""
    nfc = NO_NFC not in read_normalization(path.parent)
    return {key: normalize_text(text, nfc) for key, text in read_table(path).items()}


def format_table(table: Mapping[str, object]) -> str:
    # Code point order is the byte order of UTF-8, which is what Kaldi's C locale asks for.
    return "".join(f"{key} {table[key]}".rstrip() + "\n" for key in sorted(table))


def write_table(path: Path, table: Mapping[str, object]) -> None:
    write_text(path, format_table(table))


def require_same_keys(tables: Mapping[Path, Mapping[str, object]]) -> None:
    """Refuse tables that do not describe the same utterances."""
    (first_path, first), *others = tables.items()
    for path, table in others:
        problems = [
            describe_missing(ids, having, lacking)
            for ids, having, lacking in (
                (first.keys() - table.keys(), first_path, path),
                (table.keys() - first.keys(), path, first_path),
            )
            if ids
        ]
        if problems:
            cure = "Add the missing lines, or drop the others with `asrkit data fix`."
            raise UserError("; ".join(problems), cure=cure)


def describe_missing(ids: Collection[str], having: Path, lacking: Path) -> str:
    return f"{len(ids)} of the ids in {having} are not in {lacking} ({some(sorted(ids))})"
