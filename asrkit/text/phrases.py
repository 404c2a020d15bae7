"""A plain text as words and short phrases, which remember their places in it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from asrkit.formats.transcripts import UNSPACED
from asrkit.text.speller import Speller

_WORD = re.compile(rf"{UNSPACED}[^\w\s]*|(?:(?!{UNSPACED})\S)+")  # or one character of Chinese
_FULL_STOP = re.compile(r"[.!?;:…。！？；।؟][^\w\s]*(?:\s|$|(?<=[。！？；」』]))")
_BLANK_LINE = re.compile(r"\n\s*\n")
_LINES_WITHOUT_A_STOP = 10  # with so many for each full stop, the lines are the sentences
_MAX_PHRASE_WORDS = 12


class TextWord(NamedTuple):
    start: int  # in characters
    end: int
    tokens: list[int]
    starts_sentence: bool
    follows_unspelt: bool  # a word that the model cannot spell, such as a number, comes before it


@dataclass(frozen=True)
class Phrases:
    """A text's words that the model can spell, in phrases. Each is found whole or not at all."""

    text: str
    words: list[TextWord]
    bounds: list[int]  # the first word of each phrase, and last the number of words

    @classmethod
    def of(cls, text: str, speller: Speller) -> "Phrases":
        words, bounds = list(_spelt_words(text, speller)), list[int]()
        for index, word in enumerate(words):
            is_full = not bounds or index - bounds[-1] == _MAX_PHRASE_WORDS
            if is_full or word.starts_sentence or word.follows_unspelt:
                bounds.append(index)
        return cls(text, words, [*bounds, len(words)])

    def tokens(self) -> list[list[int]]:
        spans = pairwise(self.bounds)
        return [[t for word in self.words[a:b] for t in word.tokens] for a, b in spans]


def _spelt_words(text: str, speller: Speller) -> Iterator[TextWord]:
    written = [match for match in _WORD.finditer(text) if re.search(r"\w", match[0])]
    spelt = speller.all_of({match[0]: match[0].replace("’", "'") for match in written})
    is_by_lines = text.count("\n") >= _LINES_WITHOUT_A_STOP * len(_FULL_STOP.findall(text))
    before, follows_unspelt = None, False
    for match in written:
        if match[0] not in spelt:
            follows_unspelt = True
            continue
        since = text[before.start() : match.start()] if before else ""
        is_new = _FULL_STOP.search(since) or _BLANK_LINE.search(since)
        starts_sentence = bool(is_new) or (is_by_lines and "\n" in since)
        yield TextWord(*match.span(), spelt[match[0]], starts_sentence, follows_unspelt)
        before, follows_unspelt = match, False
