"""Optional normalisation of transcripts, which a data directory records and a model keeps."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import takewhile
from pathlib import Path

from asrkit.config import option
from asrkit.errors import UserError
from asrkit.formats.tables import normalize_text
from asrkit.stored.normalization import LANGUAGE, NO_NFC, NUMBERS, is_convention, read_normalization
from asrkit.text.casing import has_own_case, lower, short_code, upper
from asrkit.text.numbers import number_speller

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


STEPS: dict[str, Callable[[str, str | None], str]] = {  # each takes the text and its language
    "nfkc": lambda text, _: unicodedata.normalize("NFKC", text),
    "tags": lambda text, _: _TAG.sub("", text),
    NUMBERS: lambda text, language: _around_tags(number_speller(language), text),
    "punctuation": lambda text, _: _around_tags(_without_punctuation, text),
    "lower": lambda text, language: _around_tags(partial(lower, language=language), text),
    "upper": lambda text, language: _around_tags(partial(upper, language=language), text),
}


@dataclass(frozen=True)
class Normalization:
    """Applies its steps in order. With none, it is the normalisation that all text gets.

    `no-nfc` and `language=CODE` are conventions: they hold for all steps, wherever they stand.
    `numbers` goes ahead of `punctuation`, whose marks it reads, and of the case that its words get.
    """

    steps: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if unknown := [step for step in self.steps if not (step in STEPS or is_convention(step))]:
            cure = f"Choose from {', '.join(STEPS)}, {NO_NFC}."
            raise UserError(f"'{unknown[0]}' is not a step of normalisation", cure=cure)
        if NUMBERS in self.steps:
            number_speller(self.language)

    @classmethod
    def of_directory(cls, path: Path | None) -> "Normalization":
        """What was done to the transcripts of this data directory."""
        return cls(read_normalization(path) if path else ())

    @cached_property
    def nfc(self) -> bool:
        return NO_NFC not in self.steps

    @cached_property
    def language(self) -> str | None:
        codes = [step.removeprefix(LANGUAGE) for step in self.steps if step.startswith(LANGUAGE)]
        return short_code(codes[-1]) if codes else None

    @cached_property
    def _in_order(self) -> list[str]:
        steps = [step for step in self.steps if step in STEPS and step != NUMBERS]
        if NUMBERS in self.steps:
            steps.insert(len([*takewhile(("nfkc", "tags").__contains__, steps)]), NUMBERS)
        return steps

    @property
    def conventions(self) -> "Normalization":
        """What still holds for text that has had the steps."""
        return Normalization(tuple(filter(is_convention, self.steps)))

    def __add__(self, later: "Normalization") -> "Normalization":
        return Normalization(self.steps + later.steps)

    def __call__(self, text: str) -> str:
        text = normalize_text(text, self.nfc)
        for step in self._in_order:
            text = normalize_text(STEPS[step](text, self.language), self.nfc)
        return text


@dataclass(frozen=True)
class NormalizationOptions:
    """Text normalisation"""

    normalize: tuple[str, ...] = option(
        (),
        f"Steps to apply to the text, in order, as in lower,punctuation: {', '.join(STEPS)}. "
        f"{NO_NFC} turns off Unicode NFC, which all text otherwise gets.",
    )
    language: str | None = option(
        None,
        "The code of the text's language, such as tr, for its rules of upper and lower case and "
        "its words for numbers, which are otherwise English.",
    )

    def __post_init__(self) -> None:
        self.build()

    def build(self) -> Normalization:
        steps = tuple(step for step in self.normalize if step != "none")
        code = short_code(self.language) if self.language else "en"
        matters = has_own_case(code) or (NUMBERS in steps and code != "en")
        return Normalization((LANGUAGE + code, *steps) if matters else steps)
