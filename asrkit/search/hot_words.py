"""Contextual biasing: a bonus for each of some phrases that a hypothesis holds.

Phrases are matched in the text, and not in one way of splitting it, so any tokens that spell them
count, in either case. A begun phrase has its share of the bonus on loan, to stay in the beam.
"""

import logging
import re
import unicodedata
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np

from asrkit.errors import UserError, some
from asrkit.formats.phrase_list import read_phrases
from asrkit.formats.transcripts import UNSPACED
from asrkit.formats.vocabulary import UNKNOWN, Vocabulary
from asrkit.search.scorers import Automaton
from asrkit.text.byte_pairs import bytes_of
from asrkit.text.tokenizers import SPACE, joiner_for

logger = logging.getLogger(__name__)
Matches = tuple[bytes, ...]  # the beginnings of phrases in which the text ends, the longest first
_GAP = b" "
_STAND_INS = {SPACE: " ", UNKNOWN: "\ufffd"}
_UNSPACED_LETTERS = 3  # that a Chinese character counts for
_CACHED_SCORES = 2**23


class HotWords(Automaton[Matches]):
    """A phrase's bonus is its weight for each of its letters. Texts are folded, and in UTF-8."""

    def __init__(self, phrases: Mapping[str, float], vocabulary: Vocabulary, where: object) -> None:
        self._texts = _texts_of(vocabulary)
        self._tokens_of: dict[bytes, list[int]] = defaultdict(list)
        for token, text in enumerate(self._texts):
            self._tokens_of[text].append(token)
        self._order = np.array(sorted(range(len(vocabulary)), key=self._texts.__getitem__))
        self._end = vocabulary.end
        self._has_gaps = any(_GAP in self._texts[t] for t in vocabulary.encode(vocabulary.units))
        self._bonuses = self._spellable(phrases, where)
        self._phrases = sorted(self._bonuses)
        self._loans: dict[bytes, float] = {b"": 0.0}
        for phrase, bonus in self._bonuses.items():
            for end in range(1, len(phrase)):
                loan = bonus * len(phrase[:end].lstrip()) / len(phrase.strip())
                self._loans[phrase[:end]] = max(loan, self._loans.get(phrase[:end], 0))
        self.first_state = self._after((), _GAP)[0]
        self.highest_score = 2 * max(self._bonuses.values())
        # A phrase can begin within these. Few tokens are such, but for Chinese ones.
        firsts = {phrase[0] for phrase in self._phrases}
        inner = [t for t, text in enumerate(self._texts) if firsts.intersection(text[1:])]
        self._from_within = np.zeros((2, len(vocabulary)))
        for token in inner:
            matches, earned = self._after((), self._texts[token][1:])
            self._from_within[:, token] = self._loan(matches), earned
        self._scores = lru_cache(_CACHED_SCORES // len(vocabulary) + 1)(self._find_scores)

    @classmethod
    def read(cls, path: Path, vocabulary: Vocabulary) -> "HotWords":
        return cls(read_phrases(path), vocabulary, path)

    def scores_after(self, state: Matches) -> np.ndarray:
        return self._scores(state)

    def advance(self, state: Matches, token: int) -> Matches:
        return self._after(state, self._texts[token])[0]

    def _after(self, matches: Matches, text: bytes) -> tuple[Matches, float]:
        """And the bonuses of the phrases that this text completes."""
        earned = 0.0
        for at in range(len(text)):
            longer = [*dict.fromkeys(_joined(each, text[at : at + 1]) for each in (*matches, b""))]
            if not (text[at : at + 1] == _GAP and any(each.endswith(_GAP) for each in matches)):
                earned += sum(self._bonuses.get(each, 0) for each in longer)
            matches = tuple(each for each in longer if each in self._loans)
        return matches, earned

    def _loan(self, matches: Matches) -> float:
        return max((self._loans[each] for each in matches), default=0.0)

    def _find_scores(self, matches: Matches) -> np.ndarray:
        loans, earned = self._from_within.copy()
        begun = (*matches, b"")
        for match in begun:
            for text, loan in self._steps_from(match):
                tokens = self._tokens_of[text]
                loans[tokens] = np.maximum(loans[tokens], loan)
        # After a gap, a token's own gap leads from the empty match to where the gap's match leads.
        completions = {each for match in begun for each in self._completions_of(match)}
        for phrase, rest in completions:
            earned[self._beginning_with(rest)] += self._bonuses[phrase]
        loans[self._tokens_of.get(b"", [])] = self._loan(matches)
        loans[self._end] = 0
        return np.asarray(loans + earned - self._loan(matches))

    def _steps_from(self, match: bytes) -> Iterator[tuple[bytes, float]]:
        """The tokens' texts after which this match goes on, with its loan there."""
        rests = {rest[:end] for _, rest in self._completions_of(match) for end in range(len(rest))}
        return ((r, self._loans[_joined(match, r)]) for r in rests if r and r in self._tokens_of)

    def _completions_of(self, match: bytes) -> Iterator[tuple[bytes, bytes]]:
        """Each phrase that begins so, and what is left of it: also after a further gap."""
        first, past = (bisect_left(self._phrases, match + end) for end in (b"\0", b"\xff"))
        for phrase in self._phrases[first:past]:
            yield phrase, phrase[len(match) :]
            if match.endswith(_GAP):
                yield phrase, _GAP + phrase[len(match) :]

    def _beginning_with(self, text: bytes) -> np.ndarray:
        key = self._texts.__getitem__
        first, past = (bisect_left(self._order, text + end, key=key) for end in (b"", b"\xff"))
        return self._order[first:past]

    def _spellable(self, phrases: Mapping[str, float], where: object) -> dict[bytes, float]:
        bonuses, impossible = {}, []
        for phrase, weight in phrases.items():
            text = _folded(phrase).strip().replace(" ", " " * self._has_gaps)
            if not (text and self._can_spell(text.encode())):
                impossible.append(phrase)
                continue
            edges = (self._has_gaps and not re.match(UNSPACED, c) for c in (text[0], text[-1]))
            before, after = (" " * is_spaced for is_spaced in edges)
            letters = len(re.sub(UNSPACED, "x" * _UNSPACED_LETTERS, text.replace(" ", "")))
            bonuses[f"{before}{text}{after}".encode()] = weight * letters
        if not bonuses:
            raise UserError(f"the model can spell none of these: {some(impossible)}", where=where)
        if impossible:
            logger.warning("%s: the model cannot spell %s", where, some(map(repr, impossible), 50))
        return bonuses

    def _can_spell(self, text: bytes) -> bool:
        text, ends = _GAP + text, [0, 1]
        for end in range(2, len(text) + 1):
            if any(text[start:end] in self._tokens_of for start in ends):
                ends.append(end)
        return ends[-1] == len(text)


def _texts_of(vocabulary: Vocabulary) -> list[bytes]:
    are_words = joiner_for(vocabulary.tokens)(["a", "b"]) == "a b"
    texts = []
    for number, token in enumerate(vocabulary.tokens):
        token = " " if number in vocabulary.special else _STAND_INS.get(token, token)
        text = bytes_of(" " * are_words + token).decode(errors="surrogateescape")
        texts.append(_folded(text).encode(errors="surrogateescape"))
    return texts


def _folded(text: str) -> str:
    """In lower case, and with one space for any run of spaces and punctuation but apostrophes."""
    text = unicodedata.normalize("NFC", text).replace("’", "'").replace("İ", "i").casefold()
    kept = (c if c == "'" or unicodedata.category(c)[0] not in "PZ" else " " for c in text)
    return re.sub(" +", " ", "".join(kept))


def _joined(match: bytes, text: bytes) -> bytes:
    return match + (text.removeprefix(_GAP) if match.endswith(_GAP) else text)
