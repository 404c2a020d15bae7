"""ESPnet1's `data.json`: the utterances of a set, and the results of decoding them."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from asrkit.errors import UserError
from asrkit.files import atomic_write, decode_chunks, read_json
from asrkit.formats.utterance_index import indexed
from asrkit.formats.utterances import Excerpt, Fields, Label, Utterance, UtteranceTable
from asrkit.formats.vocabulary import END, Vocabulary

SOUND_FRAMES_PER_SECOND = 100  # sound is measured as features are, so batch limits mean the same
_MAX_BYTES_READ_WHOLE = 2**24
_MAX_SPELLINGS_CHECKED = 20_000
_MAX_OPEN_BRACKETS = 5000
_PLAIN_IDS = re.compile(r"([0-9][0-9 ]*)?")
_MAX_SIZE = 2**31 - 1


def read_entries(path: Path) -> dict[str, Any]:
    """Return the raw entries of a data or result file, sorted by id."""
    content = read_json(path)
    if not isinstance(content, dict) or not isinstance(content.get("utts"), dict):
        raise UserError('this is not a data.json: it has no "utts" object', where=path)
    return dict(sorted(content["utts"].items()))


def write_entries(path: Path, entries: dict[str, Any]) -> None:
    _write_sorted(path, ((name, entries[name]) for name in sorted(entries)))


def write_data_json(path: Path, utterances: Iterable[Utterance], **marks: str) -> None:
    by_id = {utterance.id: utterance for utterance in utterances}
    stream_data_json(path, (by_id[name] for name in sorted(by_id)), **marks)


def stream_data_json(path: Path, in_order: Iterable[Utterance], **marks: str) -> None:
    """Write sorted utterances one at a time. Each gets the `marks` that are not empty."""
    marks = {key: value for key, value in marks.items() if value}
    _write_sorted(path, ((utterance.id, utterance.to_json() | marks) for utterance in in_order))
    if _is_large(path):  # index it now, or every rank of the first training would, on a GPU's time
        read_utterance_table(path)


def _write_sorted(path: Path, entries: Iterable[tuple[str, Any]]) -> None:
    """Write entries in ESPnet1's layout, one at a time."""
    encoder, separator = json.JSONEncoder(indent=4, sort_keys=True, ensure_ascii=False), ""
    with atomic_write(path) as file:
        file.write(b'{\n    "utts": {')
        for name, entry in entries:
            text = f"\n{encoder.encode(name)}: {encoder.encode(entry)}"
            file.write((separator + text.replace("\n", "\n        ")).encode())
            separator = ","
        file.write(b"\n    }\n}\n")


def read_data_json(path: Path) -> list[Utterance]:
    return list(read_utterance_table(path))


def read_utterance_table(path: Path) -> UtteranceTable:
    """Read a data.json of any size, sorted by id."""
    if _is_large(path):
        return indexed(path, partial(_parse_table, path, _stream_entries(path)))
    return _parse_table(path, read_entries(path).items(), None)  # which can name a fault's line


def _is_large(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > _MAX_BYTES_READ_WHOLE


def _parse_table(
    path: Path, entries: Iterable[tuple[str, Any]], file: BinaryIO | None
) -> UtteranceTable:
    places: dict[str, int] = {}

    def rows() -> Iterator[Fields]:
        for place, (name, entry) in enumerate(entries):
            places[name] = place  # as in any JSON object, the last of a name counts
            try:
                yield _parse(name, entry)
            except KeyError as error:
                raise UserError(f"its entry lacks {error}", where=f"{path}: {name}") from None
            except (AttributeError, IndexError, TypeError, ValueError) as error:
                cause = f"its entry is malformed ({error})"
                raise UserError(cause, where=f"{path}: {name}") from None
            except UserError as error:
                raise error.at(f"{path}: {name}") from None

    table = UtteranceTable.pack(rows(), file)
    if not table:
        raise UserError("lists no utterances", where=path)
    return table[np.array([places[name] for name in sorted(places)])]


def _stream_entries(path: Path) -> Iterator[tuple[str, Any]]:
    import ijson  # most commands never need it

    name = None
    with path.open("rb") as file:
        source = _JsonSource(decode_chunks(file), path)
        try:
            for name, entry in ijson.kvitems(source, "utts", use_float=True):
                source.open_brackets = 0
                yield name, entry
        except (ijson.JSONError, UnicodeDecodeError) as error:
            place = f"after the entry of {name}" if name else "before the first entry"
            cause = f"invalid JSON {place} ({str(error).splitlines()[0]})"
            raise UserError(cause, where=path, cure="Make data.json again.") from None


@dataclass
class _JsonSource:
    """Text as the UTF-8 that ijson reads. Its memory grows with the square of the nesting."""

    chunks: Iterator[str]
    path: Path
    open_brackets: int = 0  # since the last entry; those in strings are too few to matter

    def read(self, size: int) -> bytes:
        chunk = next(self.chunks, "").encode() if size else b""
        for start in range(0, len(chunk), _MAX_OPEN_BRACKETS):
            count = chunk[start : start + _MAX_OPEN_BRACKETS].count
            self.open_brackets += count(b"[") + count(b"{") - count(b"]") - count(b"}")
            if self.open_brackets > _MAX_OPEN_BRACKETS:
                raise UserError("this JSON is nested too deeply", where=self.path)
        return chunk


def _parse(name: str, entry: dict[str, Any]) -> Fields:
    inputs, outputs = entry["input"], entry.get("output") or []
    vector = inputs[1]["feat"] if inputs[1:] and inputs[1]["shape"][:-1] in ([], [1]) else None
    if len(inputs) > 1 + bool(vector) or len(outputs) > 1:
        cure = "A second input may only be a speaker vector."
        raise UserError("several input or output streams are not supported", cure=cure)
    source, excerpt = inputs[0], None
    if (filetype := source.get("filetype", "mat")) == "sound" and "excerpt" in source:
        part = Excerpt(**source["excerpt"])
        excerpt = (part.start, part.end, part.speed, part.channel)
    elif filetype != "mat":
        cure = "Dump the features as Kaldi matrices, or list sound with `asrkit data2json --sound`."
        raise UserError(f"the filetype '{filetype}' is not supported", cure=cure)
    frames, dimension = map(_size, source["shape"])
    speaker, category = entry.get("utt2spk", name), str(entry.get("category", ""))
    language = str(entry.get("lang") or "") or None
    speech = (name, speaker, source["feat"], frames, dimension, category, excerpt, language)
    if not outputs:
        return Fields(*speech, speaker_vector=vector)
    said, ids = outputs[0], outputs[0]["tokenid"]
    if not _PLAIN_IDS.fullmatch(ids):
        ids = " ".join(str(int(word)) for word in ids.split())
    size = _size(said["shape"][1])
    return Fields(*speech, said.get("text", ""), said.get("token", ""), ids, size, vector)


def _size(value: Any) -> int:
    if not 0 <= (size := int(value)) <= _MAX_SIZE:
        raise ValueError(f"a shape cannot hold {size}")
    return size


def require_dimension(utterances: Iterable[Utterance], dimension: int, where: object) -> None:
    table = UtteranceTable.of(utterances)
    for utterance in table[(table.column("frames") > 0) & (table.column("dimension") != dimension)]:
        if 1 in (dimension, utterance.dimension):
            cause = (
                "a pretrained model takes waveforms, as does one trained with --cmvn; no other does"
            )
            cure = "Make data.json again: `asrkit data2json --sound true` lists audio files."
            raise UserError(cause, where=where, cure=cure)
        raise UserError(
            f"its features have {utterance.dimension} dimensions, the model's {dimension}",
            where=f"{where}: {utterance.id}",
            cure="Make all features with the same conf/fbank.conf.",
        )


def require_labels(utterances: Iterable[Utterance], vocabulary: Vocabulary, path: Path) -> None:
    """Refuse labels that are missing or were not made with this vocabulary.

    Every id is checked for its range. In a large set, tokens are compared with their ids only in a
    sample from all through it, since that would otherwise be most of the time to start.
    """
    table = UtteranceTable.of(utterances)
    lowest, highest = table.column("lowest_id"), table.column("highest_id")
    suspect = (table.column("tokens") > 0) & (
        (lowest <= vocabulary.blank) | (highest >= vocabulary.end)
    )
    suspect |= table.column("vocabulary_size") != len(vocabulary)
    suspect[:: len(table) // _MAX_SPELLINGS_CHECKED + 1] = True
    for utterance in table[suspect]:
        _require_label(utterance.transcript, vocabulary, f"{path}: {utterance.id}")


def _require_label(transcript: Label | None, vocabulary: Vocabulary, where: str) -> None:
    if transcript is None:
        raise UserError("it has no transcript", where=where, cure="Supervised data needs one.")
    cure = "Make data.json again with this dictionary."
    if transcript.vocabulary_size != len(vocabulary):
        cause = f"made for {transcript.vocabulary_size} tokens, not {len(vocabulary)}"
        raise UserError(cause, where=where, cure=cure)
    if stray := [i for i in transcript.ids if not vocabulary.blank < i < vocabulary.end]:
        cause = f"token id {stray[0]} is outside 1 to {vocabulary.end - 1}"
        raise UserError(cause, where=where, cure=cure)
    if transcript.tokens and vocabulary.encode(transcript.tokens.split()) != [*transcript.ids]:
        raise UserError("its token ids are not the dictionary's", where=where, cure=cure)


def result_entry(
    utterance: Utterance, nbest: Sequence[tuple[Sequence[int], float]], vocabulary: Vocabulary
) -> dict[str, Any]:
    """Describe (token ids, score) pairs, best first. As in ESPnet1, they keep the end token."""
    reference = utterance.transcript.to_json() if utterance.transcript else {"name": ""}
    outputs = []
    for rank, (ids, score) in enumerate(nbest, 1):
        tokens = [*vocabulary.decode(ids), END]
        recognised = {
            "name": f"{reference['name']}[{rank}]",
            "rec_text": "".join(tokens).replace("<space>", " "),
            "rec_token": " ".join(tokens),
            "rec_tokenid": " ".join(map(str, [*ids, vocabulary.end])),
            "score": score,
        }
        outputs.append(reference | recognised)
    return {"output": outputs, "utt2spk": utterance.speaker}
