"""All the tables of a Kaldi data directory, for the commands that make one from another."""

import itertools
import logging
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from asrkit.errors import UserError, some
from asrkit.files import read_text, write_together
from asrkit.formats.datadir import Segment, parse_segment, spk2utt_of
from asrkit.formats.tables import format_table
from asrkit.stored.normalization import NORMALIZATION, format_normalization

logger = logging.getLogger(__name__)
Table = dict[str, str]
Kind = Literal["utterance", "recording", "speaker"]

FRAME_SHIFT = "frame_shift"
FEATURE_TABLES = ("feats.scp", "vad.scp", "cmvn.scp", "utt2num_frames")
_NAMES: dict[Kind, str] = {
    "utterance": r"segments|text|feats\.scp|vad\.scp|utt2num_frames|utt2[a-z]+",
    "recording": r"wav\.scp|reco2file_and_channel|reco2[a-z]+",
    "speaker": r"cmvn\.scp|spk2[a-z]+",
}


def kind_of(name: str) -> Kind | None:
    """What the keys of this table name, or None if the file is not one of Kaldi's tables."""
    return next((kind for kind, names in _NAMES.items() if re.fullmatch(names, name)), None)


def table_files(directory: Path) -> list[Path]:
    return sorted(path for path in directory.glob("*") if kind_of(path.name) and path.is_file())


def read_frame_shift(directory: Path) -> str:
    path = directory / FRAME_SHIFT
    return read_text(path).strip() if path.exists() else ""


def require_another_directory(output: Path, source: Path) -> None:
    if output.resolve() == source.resolve():
        raise UserError("would be overwritten", where=source, cure="Give another output directory.")


@dataclass(frozen=True)
class DataTables:
    """Tables by file name. `utt2spk` lists the utterances, and `spk2utt` follows from it."""

    tables: Mapping[str, Table]
    normalization: tuple[str, ...] = ()
    frame_shift: str = ""

    def __len__(self) -> int:
        return len(self.speakers)

    @property
    def speakers(self) -> Table:
        return self.tables["utt2spk"]

    def segments(self) -> dict[str, Segment]:
        if "segments" not in self.tables:
            return {name: Segment(name) for name in self.speakers}
        lines = self.tables["segments"]
        recordings = {line.split()[0] for line in lines.values()}
        return {name: parse_segment(line, recordings, name) for name, line in lines.items()}

    def with_tables(self, changes: Mapping[str, Table | None]) -> "DataTables":
        """Add or replace tables, and remove those that are given as None."""
        tables = {**self.tables, **changes}
        return replace(self, tables={name: t for name, t in tables.items() if t is not None})

    def keep(self, utterances: Iterable[str]) -> "DataTables":
        """These utterances, with their recordings and speakers alone."""
        kept, lines = set(utterances), self.tables.get("segments")
        keys: dict[Kind | None, Collection[str]] = {
            "utterance": kept,
            "recording": kept if lines is None else {lines[name].split()[0] for name in kept},
            "speaker": {self.speakers[name] for name in kept},
        }
        tables = {}
        for name, table in self.tables.items():
            wanted = keys[kind_of(name)]
            tables[name] = {key: value for key, value in table.items() if key in wanted}
        return replace(self, tables=tables)

    def rename(
        self,
        utterance: Callable[[str], str],
        speaker: Callable[[str], str],
        recording: Callable[[str], str],
    ) -> "DataTables":
        """Without segments, a recording is named as its utterance is."""
        changes: dict[Kind | None, Callable[[str], str]] = {
            "utterance": utterance,
            "speaker": speaker,
            "recording": recording if "segments" in self.tables else utterance,
        }
        tables = dict(self.tables, utt2spk={n: speaker(s) for n, s in self.speakers.items()})
        if "segments" in tables:
            tables["segments"] = {
                name: str(replace(segment, recording=recording(segment.recording)))
                for name, segment in self.segments().items()
            }
        for name, table in tables.items():
            change = changes[kind_of(name)]
            tables[name] = {change(key): value for key, value in table.items()}
        return replace(self, tables=tables)

    def write(self, directory: Path) -> None:
        """Replace the directory's tables, keeping a backup if they differ. Its other files stay."""
        others = [
            path for path in (directory / NORMALIZATION, directory / FRAME_SHIFT) if path.exists()
        ]
        earlier = {path.name: path.read_bytes() for path in [*table_files(directory), *others]}
        contents = self._contents()
        if not earlier.items() <= contents.items():
            _back_up(earlier, directory)
        if earlier != contents:
            write_together({directory / name: content for name, content in contents.items()})
        for name in earlier.keys() - contents.keys():
            (directory / name).unlink()
        speakers = len(set(self.speakers.values()))
        logger.info("%s: %d utterances of %d speakers", directory, len(self), speakers)

    def _contents(self) -> dict[str, bytes]:
        tables = {**self.tables, "spk2utt": spk2utt_of(self.speakers)}
        texts = {name: format_table(table) for name, table in tables.items()}
        if self.normalization:
            texts[NORMALIZATION] = format_normalization(self.normalization)
        if self.frame_shift:
            texts[FRAME_SHIFT] = self.frame_shift + "\n"
        return {name: text.encode() for name, text in texts.items()}


def _back_up(contents: Mapping[str, bytes], directory: Path) -> None:
    names = itertools.chain([".backup"], (f".backup.{n}" for n in itertools.count(2)))
    backup = next(directory / name for name in names if not (directory / name).exists())
    write_together({backup / name: content for name, content in contents.items()})
    logger.info("the earlier tables are in %s", backup)


def combine(parts: Mapping[Path, DataTables]) -> DataTables:
    """Join directories. An id may be in several, if it is the same thing in each."""
    _require_alike(parts)
    if any("segments" in part.tables for part in parts.values()):
        parts = {path: _with_segments(part) for path, part in parts.items()}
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
    return DataTables(tables, normalization, frame_shift=shifts.pop() if len(shifts) == 1 else "")


def _require_alike(parts: Mapping[Path, DataTables]) -> None:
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


def _with_segments(part: DataTables) -> DataTables:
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
