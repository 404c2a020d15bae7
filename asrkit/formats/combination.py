"""Joining data directories."""

import logging
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from asrkit.errors import UserError, some
from asrkit.formats.datadir import ORIGINALS, SIDES, DataDir, Table

logger = logging.getLogger(__name__)


def combine(parts: Mapping[Path, DataDir]) -> DataDir:
    """Join directories. An id may be in several, if it is the same thing in each."""
    _require_alike(parts)
    if any(SIDES not in part.tables for part in parts.values()):
        parts = {path: _with_sides_as_channels(part) for path, part in parts.items()}
    if any("segments" in part.tables for part in parts.values()):
        parts = {path: _with_segments(part) for path, part in parts.items()}
    if any(ORIGINALS in part.tables for part in parts.values()):
        parts = {path: part.with_originals() for path, part in parts.items()}
    tables = {}
    for name in sorted({name for part in parts.values() for name in part.tables}):
        lacking = [path for path, part in parts.items() if name not in part.tables]
        if not lacking:
            tables[name] = _merge({path / name: part.tables[name] for path, part in parts.items()})
        elif name == "text":
            cure = "Keep transcribed and untranscribed speech apart."
            raise UserError(f"{some(lacking)} has no text, and the others have", cure=cure)
        else:
            logger.warning("%s is left out, because %s has none", name, some(lacking))
    if not tables.keys() & {"wav.scp", "feats.scp"}:
        raise UserError("neither wav.scp nor feats.scp is in all of these directories")
    shifts = {part.frame_shift for part in parts.values()}
    normalization = next(iter(parts.values())).normalization
    return DataDir(tables, normalization, frame_shift=shifts.pop() if len(shifts) == 1 else "")


def _require_alike(parts: Mapping[Path, DataDir]) -> None:
    steps = {part.normalization: path for path, part in parts.items() if "text" in part.tables}
    if len(steps) > 1:
        told = (f"{path} by {','.join(each) or 'no step'}" for each, path in steps.items())
        raise UserError(
            f"the transcripts are normalised in different ways: {some(told)}",
            cure="Import them with the same --normalize.",
        )
    shifts = {part.frame_shift: path for path, part in parts.items() if part.frame_shift}
    if len(set(map(float, shifts))) > 1:
        raise UserError(f"the features of {some(shifts.values())} have different frame shifts")


def _with_sides_as_channels(part: DataDir) -> DataDir:
    """Put the sides of a shared file in `segments`, so that they stay apart without their table."""
    sided = {n: s for n, s in part.segments.items() if s.side is not None and s.channel is None}
    entries = {name: part.recordings.get(each.recording) for name, each in sided.items()}
    sides = Counter(entry for entry, _ in {(entries[n], each.side) for n, each in sided.items()})
    shared = (name for name, entry in entries.items() if entry and sides[entry] > 1)
    return part.with_channels({name: sided[name].side for name in shared})


def _with_segments(part: DataDir) -> DataDir:
    if "segments" in part.tables:
        return part
    ends = part.tables.get("utt2dur", {})
    return part.with_tables({"segments": {n: f"{n} 0 {ends.get(n, -1)}" for n in part.speakers}})


def _merge(tables: Mapping[Path, Table]) -> Table:
    merged: Table = {}
    for path, table in tables.items():
        if clashes := [key for key, value in table.items() if merged.get(key, value) != value]:
            first = next(other for other in tables if clashes[0] in tables[other])
            raise UserError(
                f"{len(clashes)} ids have other values in {first} ({some(clashes)})",
                where=path,
                cure="Set one directory's ids apart with `asrkit data copy --prefix`.",
            )
        merged |= table
    return merged
