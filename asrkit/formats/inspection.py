"""Reading a data directory that may disagree with itself, and finding all the ways it does."""

import math
from collections.abc import Collection, Iterable
from pathlib import Path

from asrkit.errors import UserError, raise_together, some
from asrkit.files import read_text
from asrkit.formats.datadir import FRAME_SHIFT, DataDir, Table, kind_of, table_files
from asrkit.formats.segments import parse_segment
from asrkit.formats.tables import describe_missing, scan_table
from asrkit.stored.normalization import read_normalization

_PLACES = ("segments", "wav.scp", "feats.scp")
# An utterance needs its line in each of these that exists. Other tables only describe it.
_ESSENTIAL = (*_PLACES, "text", "utt2spk")
_AMOUNTS = ("utt2dur", "reco2dur", "utt2num_frames")
_FIX = "Put them right, or drop what is unusable with `asrkit data fix`"


def read_data_tables(directory: Path, ignored: Collection[str] = ()) -> DataDir:
    """Read a directory that must be consistent."""
    inspection = Inspection(directory, ignored)
    inspection.raise_problems()
    return inspection.usable()


class Inspection:
    """The `problems` of a directory, and what is `usable` in spite of them."""

    def __init__(self, directory: Path, ignored: Collection[str] = ()) -> None:
        if not directory.is_dir():
            raise UserError("there is no such directory", where=directory)
        self.directory, self._ignored = directory, ignored
        self.problems: list[UserError] = []
        self.unreadable: list[UserError] = []
        self._tables: dict[str, Table] = {}
        self._dropped: set[str] = set()
        self._unlocatable: set[str] = set()
        self._read_tables()
        spk2utt = self._tables.pop("spk2utt", None)
        self._listing = self._choose_listing()
        self._utterances = self._tables[self._listing].keys()
        self._check_values()
        self._check_speakers(spk2utt)
        self._check_utterances()
        self._check_descriptions()

    def reject(self, problem: UserError, utterances: Iterable[str] = ()) -> None:
        """Record a problem, and the utterances that it makes unusable."""
        self.problems.append(problem)
        self._dropped.update(utterances)

    def raise_problems(self) -> None:
        raise_together(self.problems, f"{self.directory} has problems. {_FIX}", limit=1000)

    def count_dropped(self) -> int:
        return len(self._dropped & self._utterances)

    def usable(self) -> DataDir:
        path = self.directory / FRAME_SHIFT
        shift = read_text(path).strip() if path.exists() else ""
        everything = DataDir(self._tables, read_normalization(self.directory), frame_shift=shift)
        return everything.keep(self._utterances - self._dropped)

    def locatable(self) -> DataDir:
        """Every utterance whose audio or features can be looked for, whatever else it lacks."""
        names = self._utterances - self._unlocatable
        places = {name: table for name, table in self._tables.items() if name in _PLACES}
        return DataDir(places | {"utt2spk": {name: name for name in sorted(names)}}).keep(names)

    def _read_tables(self) -> None:
        conflicts = {}
        for path in table_files(self.directory):
            if path.name in self._ignored:
                continue
            try:
                self._tables[path.name], conflicts[path.name] = scan_table(path)
            except UserError as error:
                self.unreadable.append(error)
                self.reject(error)
        for name, errors in conflicts.items():
            for key, conflict in errors.items():
                self._reject_line(name, key, conflict)

    def _reject_line(self, name: str, key: str, problem: UserError) -> None:
        spoilt = [key] if name in _ESSENTIAL else []
        if name == "wav.scp" and (segments := self._tables.get("segments")):
            spoilt = [each for each, line in segments.items() if line.split()[:1] == [key]]
        self.reject(problem, spoilt)
        if name in _PLACES:
            self._unlocatable.update(spoilt)
        elif name not in _ESSENTIAL:
            self._tables.pop(name, None)

    def _choose_listing(self) -> str:
        """The table that says which utterances there are."""
        present = [name for name in _ESSENTIAL if (self.directory / name).exists()]
        name = next((name for name in present if name not in self._ignored), None)
        if name is None:
            raise UserError("is not a data directory: it has no wav.scp", where=self.directory)
        if name not in self._tables:
            raise_together(self.problems, f"{self.directory} cannot be read")
        if not self._tables.get(name):
            raise UserError("lists no utterances", where=self.directory / name)
        if not {"wav.scp", "feats.scp"} & {*present, *self._ignored}:
            self.unreadable.append(UserError("has no wav.scp", where=self.directory))
            self.reject(self.unreadable[-1])
        return name

    def _check_values(self) -> None:
        segments = self._tables.get("segments", {})
        named = {word for line in segments.values() for word in line.split()[:1]}
        recordings = self._tables.get("wav.scp", named)
        for name, table in list(self._tables.items()):
            for key, value in table.items():
                try:
                    _check_value(name, value, recordings, f"{self.directory / name}: {key}")
                except UserError as error:
                    self._reject_line(name, key, error)

    def _check_speakers(self, spk2utt: Table | None) -> None:
        told = {name: who for who, names in (spk2utt or {}).items() for name in names.split()}
        given = self._tables.get("utt2spk")
        if given is None:
            given = {name: told.get(name, name) for name in self._utterances}
        speakers = self._tables["utt2spk"] = {name: who or name for name, who in given.items()}
        if spk2utt is not None and (differing := dict(told.items() ^ speakers.items())):
            cause = f"disagrees with utt2spk on {len(differing)} ids ({some(sorted(differing))})"
            self.reject(UserError(cause, where=self.directory / "spk2utt"))

    def _check_utterances(self) -> None:
        for name in _ESSENTIAL:
            if name in self._tables and (name != "wav.scp" or self._listing != "segments"):
                keys = self._tables[name].keys()
                for ids, having, lacking in (
                    (self._utterances - keys, self._listing, name),
                    (keys - self._utterances, name, self._listing),
                ):
                    if ids:
                        self.reject(self._missing(ids, having, lacking), ids)

    def _check_descriptions(self) -> None:
        """Check the optional tables. One that lacks lines is dropped, and not their utterances."""
        kept = DataDir(self._tables).keep(self._utterances - self._dropped).tables
        sources = {"utterance": "utt2spk", "speaker": "utt2spk", "recording": "wav.scp"}
        for name in sorted(self._tables.keys() - set(_ESSENTIAL)):
            kind = kind_of(name) or ""
            source = kept.get(sources[kind], {})
            needed = set(source.values() if kind == "speaker" else source)
            if ids := needed - self._tables[name].keys():
                self.reject(self._missing(ids, sources[kind], name))
                del self._tables[name]

    def _missing(self, ids: Collection[str], having: str, lacking: str) -> UserError:
        return UserError(describe_missing(ids, self.directory / having, self.directory / lacking))


def _check_value(name: str, value: str, recordings: Collection[str], where: str) -> None:
    if name == "segments":
        parse_segment(value, recordings, where)
    elif name == "utt2spk" and len(value.split()) > 1:
        raise UserError(f"a speaker is one word, not '{value}'", where=where)
    elif name in ("wav.scp", "feats.scp") and not value:
        raise UserError("no file is given", where=where)
    elif name in _AMOUNTS and not _is_amount(value):
        raise UserError(f"expected a number of 0 or more, not '{value}'", where=where)


def _is_amount(text: str) -> bool:
    try:
        return 0 <= float(text) < math.inf
    except ValueError:
        return False
