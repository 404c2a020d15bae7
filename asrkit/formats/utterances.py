"""Utterances, one at a time and by the million."""

import marshal
import zlib
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from itertools import islice
from typing import Any, BinaryIO, NamedTuple, Protocol, overload

import numpy as np

UNLABELLED = -1  # the vocabulary size of an utterance without a transcript
_CHUNK = 4096
_COLUMNS = np.dtype(
    [(name, np.int64) for name in ("start", "stop", "checksum", "lowest_id", "highest_id")]
    + [(name, np.int32) for name in ("frames", "dimension", "vocabulary_size", "category")]
    + [("is_sound", bool), ("tokens", np.int32), ("repeats", np.int32), ("set", np.int32)]
)


@dataclass(frozen=True, slots=True)
class Label:
    text: str
    tokens: str
    ids: tuple[int, ...]
    vocabulary_size: int

    def to_json(self) -> dict[str, Any]:
        return {
            "name": "target1",
            "shape": [len(self.ids), self.vocabulary_size],
            "text": self.text,
            "token": self.tokens,
            "tokenid": " ".join(map(str, self.ids)),
        }


@dataclass(frozen=True, slots=True)
class Excerpt:
    """The part of a recording that an utterance is, in seconds, and how fast it is played."""

    start: float = 0.0
    end: float | None = None
    speed: float = 1.0
    channel: int | None = None  # from 0; None is the average of all

    def to_json(self) -> dict[str, Any]:
        """Describe the excerpt for data.json, with a channel only if one is chosen."""
        channel = {} if self.channel is None else {"channel": self.channel}
        return {"start": self.start, "end": self.end, "speed": self.speed, **channel}


@dataclass(frozen=True, slots=True)
class Utterance:
    id: str
    speaker: str
    features: str  # where its matrix is or, with an excerpt, its audio file
    frames: int
    dimension: int
    transcript: Label | None = None
    category: str = ""
    excerpt: Excerpt | None = None
    language: str | None = None  # data.json's `lang`
    speaker_vector: str | None = None  # where it is, if data.json has one as the second input

    @property
    def token_ids(self) -> tuple[int, ...]:
        return self.transcript.ids if self.transcript else ()

    def to_json(self) -> dict[str, Any]:
        shape = [self.frames, self.dimension]
        source: dict[str, Any] = {"feat": self.features, "name": "input1", "shape": shape}
        if self.excerpt:
            source |= {"filetype": "sound", "excerpt": self.excerpt.to_json()}
        return {
            "input": [source],
            "output": [self.transcript.to_json()] if self.transcript else [],
            "utt2spk": self.speaker,
            **({"category": self.category} if self.category else {}),
            **({"lang": self.language} if self.language else {}),
        }


class Fields(NamedTuple):
    """An utterance in plain values, which are quick to make and to pack."""

    id: str
    speaker: str
    features: str
    frames: int
    dimension: int
    category: str
    excerpt: tuple[Any, ...] | None
    language: str | None
    text: str = ""
    tokens: str = ""
    token_ids: str = ""
    vocabulary_size: int = UNLABELLED
    speaker_vector: str | None = None

    @classmethod
    def of(cls, u: Utterance) -> "Fields":
        excerpt = astuple(u.excerpt) if u.excerpt else None
        audio = (u.features, u.frames, u.dimension)
        speech = (u.id, u.speaker, *audio, u.category, excerpt, u.language)
        if not (said := u.transcript):
            return cls(*speech, speaker_vector=u.speaker_vector)
        ids = " ".join(map(str, said.ids))
        return cls(*speech, said.text, said.tokens, ids, said.vocabulary_size, u.speaker_vector)

    def utterance(self, labelled: bool = True) -> Utterance:
        transcript, excerpt = None, Excerpt(*self.excerpt) if self.excerpt else None
        if labelled and self.vocabulary_size != UNLABELLED:
            ids = tuple(map(int, self.token_ids.split()))
            transcript = Label(self.text, self.tokens, ids, self.vocabulary_size)
        others = self.category, excerpt, self.language, self.speaker_vector
        return Utterance(*self[:5], transcript, *others)


class Records(Protocol):
    def __getitem__(self, part: slice, /) -> bytes | bytearray: ...


@dataclass(frozen=True)
class _JoinedRecords:
    """Several tables' records as if they lay end to end, with none of them copied."""

    parts: Sequence[Records]
    offsets: Sequence[int]

    def __getitem__(self, part: slice, /) -> bytes | bytearray:
        index = bisect_right(self.offsets, part.start) - 1
        offset = self.offsets[index]
        return self.parts[index][part.start - offset : part.stop - offset]


@dataclass(frozen=True, eq=False, repr=False)
class UtteranceTable(Sequence[Utterance]):
    """Utterances packed in one buffer or file, with columns for what checks and batching need.

    Forked workers share the buffer, where reference counts would make each copy the objects. An
    `Utterance` is made only when it is asked for.
    """

    columns: np.ndarray
    categories: list[str]
    records: Records

    @classmethod
    def of(cls, utterances: Iterable[Utterance]) -> "UtteranceTable":
        if isinstance(utterances, UtteranceTable):
            return utterances
        return cls.pack(map(Fields.of, utterances))

    @classmethod
    def pack(cls, rows: Iterator[Fields], file: BinaryIO | None = None) -> "UtteranceTable":
        """Pack utterances into a table. With a `file` the records go there, and not into it."""
        packed, chunks, size = bytearray(), [np.zeros(0, _COLUMNS)], 0
        keep = file.write if file else packed.extend
        categories: dict[str, int] = {}
        while chunk := list(islice(rows, _CHUNK)):
            columns = _describe(chunk)
            # No batch mixes utterances that have a speaker vector with those that have none.
            kinds = (row.category + "+vector" * bool(row.speaker_vector) for row in chunk)
            columns["category"] = [categories.setdefault(kind, len(categories)) for kind in kinds]
            records = [marshal.dumps(tuple(row)) for row in chunk]
            edges = np.cumsum([size, *map(len, records)])
            columns["start"], columns["stop"] = edges[:-1], edges[1:]
            keep(b"".join(records))
            size = int(edges[-1])
            chunks.append(columns)
        return cls(np.concatenate(chunks), list(categories), packed)

    @classmethod
    def concatenate(cls, tables: Sequence["UtteranceTable"]) -> "UtteranceTable":
        """Join tables without copying their records. An id that is in several stays in each."""
        categories = [*dict.fromkeys(name for table in tables for name in table.categories)]
        chunks, offsets = [], [0]
        for table in tables:
            columns = table.columns.copy()
            columns["start"] += offsets[-1]
            columns["stop"] += offsets[-1]
            numbers = np.array([categories.index(name) for name in table.categories])
            columns["category"] = numbers[columns["category"]]
            chunks.append(columns)
            offsets.append(int(columns["stop"].max()))
        records = _JoinedRecords([table.records for table in tables], offsets)
        return cls(np.concatenate(chunks), categories, records)

    def __len__(self) -> int:
        return len(self.columns)

    @overload
    def __getitem__(self, index: int) -> Utterance: ...

    @overload
    def __getitem__(self, index: slice | np.ndarray) -> "UtteranceTable": ...

    def __getitem__(self, index: int | slice | np.ndarray) -> "Utterance | UtteranceTable":
        """Return an utterance or, for a slice or an array, a table that shares this buffer."""
        if isinstance(index, slice | np.ndarray):
            return replace(self, columns=self.columns[index])
        row = self.columns[index]
        fields = Fields(*marshal.loads(self.records[row["start"] : row["stop"]]))
        return fields.utterance(labelled=row["vocabulary_size"] != UNLABELLED)

    def column(self, name: str) -> np.ndarray:
        return self.columns[name].astype(np.int64)

    def without_transcripts(self) -> "UtteranceTable":
        columns = self.columns.copy()
        columns["vocabulary_size"], columns["tokens"], columns["repeats"] = UNLABELLED, 0, 0
        return replace(self, columns=columns)

    def with_frames(self, frames: int) -> "UtteranceTable":
        """Return a table whose column has one length for all, as batching sees padded input."""
        columns = self.columns.copy()
        columns["frames"] = frames
        return replace(self, columns=columns)

    def in_sets(self, sizes: Sequence[int]) -> "UtteranceTable":
        """Return a table that is divided into runs of these sizes, which no batch mixes."""
        columns = self.columns.copy()
        columns["set"] = np.repeat(np.arange(len(sizes)), sizes)
        return replace(self, columns=columns)

    def checksum(self) -> int:
        """Return a checksum of the ids, lengths and token ids, in order."""
        return zlib.crc32(np.stack([self.column("checksum"), self.column("frames")]).tobytes())


def _describe(rows: Sequence[Fields]) -> np.ndarray:
    columns = np.zeros(len(rows), _COLUMNS)
    for name in ("frames", "dimension", "vocabulary_size"):
        columns[name] = [getattr(row, name) for row in rows]
    columns["is_sound"] = [row.excerpt is not None for row in rows]
    columns["checksum"] = [zlib.crc32(f"{row.id!a} {row.token_ids}".encode()) for row in rows]
    each = [np.fromstring(row.token_ids, np.int64, sep=" ") for row in rows]
    columns["tokens"] = counts = np.array([len(ids) for ids in each])
    if (spoken := counts > 0).any():
        ids, firsts = np.concatenate(each), (counts.cumsum() - counts)[spoken]
        repeated = ids == np.roll(ids, 1)
        repeated[firsts] = False
        columns["repeats"][spoken] = np.add.reduceat(repeated, firsts, dtype=np.int32)
        columns["lowest_id"][spoken] = np.minimum.reduceat(ids, firsts)
        columns["highest_id"][spoken] = np.maximum.reduceat(ids, firsts)
    return columns
