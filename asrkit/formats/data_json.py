"""ESPnet1's `data.json`: the utterances of a set, and the results of decoding them."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from asrkit.errors import UserError
from asrkit.files import read_json, write_json
from asrkit.formats.vocabulary import Vocabulary

SOUND_FRAMES_PER_SECOND = 100  # sound is measured as features are, so batch limits mean the same


@dataclass(frozen=True, slots=True)
class Transcript:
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


@dataclass(frozen=True, slots=True)
class Utterance:
    id: str
    speaker: str
    features: str  # where its matrix is or, with an excerpt, its entry of wav.scp
    frames: int
    dimension: int
    transcript: Transcript | None = None
    category: str = ""
    excerpt: Excerpt | None = None

    @property
    def token_ids(self) -> tuple[int, ...]:
        return self.transcript.ids if self.transcript else ()

    def to_json(self) -> dict[str, Any]:
        shape = [self.frames, self.dimension]
        source: dict[str, Any] = {"feat": self.features, "name": "input1", "shape": shape}
        if self.excerpt:
            source |= {"filetype": "sound", "excerpt": asdict(self.excerpt)}
        return {
            "input": [source],
            "output": [self.transcript.to_json()] if self.transcript else [],
            "utt2spk": self.speaker,
            **({"category": self.category} if self.category else {}),
        }


def read_entries(path: Path) -> dict[str, Any]:
    """Return the raw entries of a data or result file, sorted by id."""
    content = read_json(path)
    if not isinstance(content, dict) or not isinstance(content.get("utts"), dict):
        raise UserError('this is not a data.json: it has no "utts" object', where=path)
    return dict(sorted(content["utts"].items()))


def write_entries(path: Path, entries: dict[str, Any]) -> None:
    write_json(path, {"utts": entries})


def read_data_json(path: Path) -> list[Utterance]:
    utterances = []
    for name, entry in read_entries(path).items():
        where = f"{path}: {name}"
        try:
            utterances.append(_parse(name, entry, where))
        except KeyError as error:
            raise UserError(f"its entry lacks {error}", where=where) from None
        except (AttributeError, IndexError, TypeError, ValueError) as error:
            raise UserError(f"its entry is malformed ({error})", where=where) from None
    if not utterances:
        raise UserError("lists no utterances", where=path)
    return utterances


def write_data_json(path: Path, utterances: Iterable[Utterance]) -> None:
    write_entries(path, {utterance.id: utterance.to_json() for utterance in utterances})


def _parse(name: str, entry: dict[str, Any], where: str) -> Utterance:
    inputs, outputs = entry["input"], entry.get("output") or []
    if len(inputs) > 1 or len(outputs) > 1:
        raise UserError("several input or output streams are not supported", where=where)
    filetype, excerpt = inputs[0].get("filetype", "mat"), None
    if filetype == "sound" and "excerpt" in inputs[0]:
        excerpt = Excerpt(**inputs[0]["excerpt"])
    elif filetype != "mat":
        cure = "Dump the features as Kaldi matrices."
        raise UserError(f"the filetype '{filetype}' is not supported", where=where, cure=cure)
    transcript = None
    for output in outputs:
        ids = tuple(map(int, output["tokenid"].split()))
        size = int(output["shape"][1])
        transcript = Transcript(output.get("text", ""), output.get("token", ""), ids, size)
    frames, dimension = map(int, inputs[0]["shape"])
    speaker, category = entry.get("utt2spk", name), entry.get("category", "")
    source = inputs[0]["feat"]
    return Utterance(name, speaker, source, frames, dimension, transcript, category, excerpt)


def require_dimension(utterances: Iterable[Utterance], dimension: int, path: Path) -> None:
    for utterance in utterances:
        if utterance.frames and utterance.dimension != dimension:
            if 1 in (dimension, utterance.dimension):
                cause = "a pretrained model takes sound, and any other takes features"
                cure = "Make data.json again: `asrkit data2json --sound true` lists sound."
                raise UserError(cause, where=path, cure=cure)
            raise UserError(
                f"its features have {utterance.dimension} dimensions, the model's {dimension}",
                where=f"{path}: {utterance.id}",
                cure="Make all features with the same conf/fbank.conf.",
            )


def require_labels(utterances: Iterable[Utterance], vocabulary: Vocabulary, path: Path) -> None:
    """Refuse labels that are missing or were not made with this vocabulary."""
    for utterance in utterances:
        where, transcript = f"{path}: {utterance.id}", utterance.transcript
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
        tokens = vocabulary.decode([*ids, vocabulary.end])
        recognised = {
            "name": f"{reference['name']}[{rank}]",
            "rec_text": "".join(tokens).replace("<space>", " "),
            "rec_token": " ".join(tokens),
            "rec_tokenid": " ".join(map(str, [*ids, vocabulary.end])),
            "score": score,
        }
        outputs.append(reference | recognised)
    return {"output": outputs, "utt2spk": utterance.speaker}
