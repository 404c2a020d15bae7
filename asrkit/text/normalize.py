"""Optional normalisation of transcripts, which a data directory records and a model keeps."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from asrkit.config import option
from asrkit.errors import UserError
from asrkit.formats.tables import normalize_text
from asrkit.stored.normalization import read_normalization

_TAG = re.compile(r"((?<!\S)(?:<[^\s<>]+>|\[[^\s\[\]]+\])(?!\S))")
_APOSTROPHES = "'’"
_SPOKEN = "%&@#"


def _without_punctuation(text: str) -> str:
    def replacement(match: re.Match[str]) -> str:
        mark, at = match[0], match.start()
        if mark in _SPOKEN or not unicodedata.category(mark).startswith("P"):
            return mark
        before, after = text[at - 1] if at else " ", text[at + 1 : at + 2] or " "
        if mark in _APOSTROPHES and _is_narrow_letter(before) and _is_narrow_letter(after):
            return "'"
        if mark in ".,:" and before.isdigit() and after.isdigit():
            return mark
        # Chinese and Japanese put no space between words, so none may appear.
        return "" if _is_wide(before) or _is_wide(after) else " "

    return re.sub(r"[^\w\s]|_", replacement, text)


def _is_narrow_letter(character: str) -> bool:
    return character.isalnum() and not _is_wide(character)


def _is_wide(character: str) -> bool:
    is_korean = "가" <= character <= "힣"  # wide, but written with spaces
    return unicodedata.east_asian_width(character) in ("W", "F") and not is_korean


def _around_tags(change: Callable[[str], str], text: str) -> str:
    return "".join(part if n % 2 else change(part) for n, part in enumerate(_TAG.split(text)))


STEPS: dict[str, Callable[[str], str]] = {
    "nfkc": partial(unicodedata.normalize, "NFKC"),
    "tags": partial(_TAG.sub, ""),
    "punctuation": partial(_around_tags, _without_punctuation),
    "lower": partial(_around_tags, str.lower),
    "upper": partial(_around_tags, str.upper),
}


@dataclass(frozen=True)
class Normalization:
    """Applies its steps in order. With none, it is the normalisation that all text gets."""

    steps: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if unknown := [step for step in self.steps if step not in STEPS]:
            cure = f"Choose from {', '.join(STEPS)}."
            raise UserError(f"'{unknown[0]}' is not a step of normalisation", cure=cure)

    @classmethod
    def of_directory(cls, path: Path) -> "Normalization":
        """What was done to the transcripts of this data directory."""
        return cls(read_normalization(path))

    def __call__(self, text: str) -> str:
        text = normalize_text(text)
        for step in self.steps:
            text = normalize_text(STEPS[step](text))
        return text


@dataclass(frozen=True)
class NormalizationOptions:
    """Normalisation"""

    normalize: tuple[str, ...] = option(
        (), f"Steps to apply to the text, in order, as in lower,punctuation: {', '.join(STEPS)}."
    )

    def __post_init__(self) -> None:
        self.build()

    def build(self) -> Normalization:
        return Normalization(tuple(step for step in self.normalize if step != "none"))
