"""Splitting transcripts into characters, words or subwords, and joining them again."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, Protocol

from asrkit.config import option
from asrkit.errors import UserError
from asrkit.files import read_text
from asrkit.formats.tables import normalize_text

SPACE = "<space>"
WORD_START = "\u2581"
SYMBOL = re.compile(r"<.+>|\[.+\]")  # such as <noise> or [laughter]
_BYTE_TOKENS = re.compile("(<0x[0-9A-F]{2}>)+")  # of sentencepiece's byte fallback
Joiner = Callable[[Sequence[str]], str]


class Tokenizer(Protocol):
    def split(self, text: str) -> list[str]: ...


class Characters:
    """One token for each character, and one for each of `symbols`, such as `<noise>`."""

    def __init__(self, symbols: Iterable[str] = ()) -> None:
        longest_first = sorted(symbols, key=len, reverse=True)
        self._token = re.compile("|".join([*map(re.escape, longest_first), "."]))

    def split(self, text: str) -> list[str]:
        return [SPACE if token == " " else token for token in self._token.findall(text)]


class Words:
    def split(self, text: str) -> list[str]:
        return text.split()


class SentencePieces:
    """A sentencepiece model, BPE or unigram."""

    def __init__(self, model: Path | bytes) -> None:
        import sentencepiece  # most commands never need it

        content, where = (
            (model, "bpemodel") if isinstance(model, bytes) else (model.read_bytes(), model)
        )
        try:
            self._model = sentencepiece.SentencePieceProcessor(model_proto=content)
        except RuntimeError:
            raise UserError("this is not a sentencepiece model", where=where) from None

    def split(self, text: str) -> list[str]:
        return list(self._model.encode(text, out_type=str))

    def join(self, tokens: Sequence[str]) -> str:
        # A subword that the model lacks comes back as it is, with its mark.
        return normalize_text(_join_subwords([self._model.decode_pieces(list(tokens))]), nfc=False)

    def to_ids(self, tokens: Iterable[str]) -> list[str]:
        return [str(self._model.piece_to_id(token)) for token in tokens]

    def from_ids(self, ids: Sequence[str]) -> list[str]:
        try:
            return [self._model.id_to_piece(int(number)) for number in ids]
        except (IndexError, TypeError, ValueError):
            raise UserError(f"'{' '.join(ids)}' are not all ids of this model") from None


def _join_characters(tokens: Sequence[str]) -> str:
    return "".join(" " if token == SPACE else token for token in tokens)


def _join_subwords(tokens: Sequence[str]) -> str:
    def decoded(run: re.Match[str]) -> str:
        return bytes.fromhex(re.sub("<0x|>", "", run[0])).decode(errors="replace")

    return _BYTE_TOKENS.sub(decoded, "".join(tokens)).replace(WORD_START, " ")


def joiner_for(
    tokens: Collection[str], examples: Sequence[tuple[Sequence[str], str]] = (), nfc: bool = True
) -> Joiner:
    """Tell how tokens make text: from examples of both, and else from the look of the tokens."""
    looks_right: dict[Joiner, bool] = {
        _join_subwords: any(token.startswith(WORD_START) for token in tokens)
        and SPACE not in tokens,
        _join_characters: SPACE in tokens
        or all(len(token) == 1 or SYMBOL.fullmatch(token) for token in tokens),
        " ".join: True,
    }

    def merit(join: Joiner) -> tuple[int, bool]:
        # A pretrained model spells text that is all in capitals in lower case.
        explained = (
            normalize_text(join(spelt)).lower() == normalize_text(text).lower()
            for spelt, text in examples
        )
        return sum(explained), looks_right[join]

    return partial(_joined, max(looks_right, key=merit), nfc)


def _joined(join: Joiner, nfc: bool, tokens: Sequence[str]) -> str:
    return normalize_text(join(tokens), nfc)


def is_respelling(text: str, spelt: str) -> bool:
    """Whether two texts differ, but only by sentencepiece's rules of normalisation."""

    def visible(text: str) -> str:
        kept = (c for c in text if c.isprintable() and c not in f"{WORD_START}\ufffd")
        return unicodedata.normalize("NFKD", "".join(kept)).casefold().replace(" ", "")

    return text.lower() != spelt.lower() and visible(text) == visible(spelt)


@dataclass(frozen=True)
class UnitOptions:
    """Units"""

    units: Literal["char", "word", "bpe", "unigram"] = option(
        "char", "The modelling unit: characters, words, or sentencepiece's subwords."
    )
    bpemodel: Path | None = option(None, "The sentencepiece model, with --units bpe or unigram.")
    nlsyms: Path | None = option(
        None, "A file of symbols never to split, such as <noise>, one a line."
    )

    @property
    def are_subwords(self) -> bool:
        return self.units in ("bpe", "unigram")

    def subword_model(self) -> Path:
        if self.bpemodel is None:
            raise UserError(f"--units {self.units} needs --bpemodel")
        return self.bpemodel

    def symbols(self) -> list[str]:
        return normalize_text(read_text(self.nlsyms)).split() if self.nlsyms else []

    def build(self) -> Tokenizer:
        if self.are_subwords:
            return SentencePieces(self.subword_model())
        if self.bpemodel:
            raise UserError("--bpemodel needs --units bpe or --units unigram")
        return Words() if self.units == "word" else Characters(self.symbols())
