"""How a recogniser's tokens spell words."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from asrkit.formats.vocabulary import Vocabulary
from asrkit.text.tokenizers import SPACE, WORD_START

_LAST_CHARACTER = chr(0x10FFFF)  # a prefix with it sorts after every word that has the prefix
_CACHED_PREFIXES = 2**16


class Spelling:
    """Each token's letters, and whether it starts a word. If none shows that, each is a word."""

    def __init__(self, vocabulary: Vocabulary, fold: Callable[[str], str] = str) -> None:
        tokens = vocabulary.tokens
        starts = np.array([token == SPACE or token.startswith(WORD_START) for token in tokens])
        self.marks_words = bool(starts.any())
        self.starts_word = starts if self.marks_words else ~starts
        self.letters = ["" if t == SPACE else fold(t.removeprefix(WORD_START)) for t in tokens]
        self._first, self._later = set[str](), set[str]()
        self.tokens_of: dict[str, list[int]] = defaultdict(list)
        for token, letters in enumerate(self.letters):
            if token in vocabulary.special:
                self.letters[token] = letters = ""
            else:
                (self._first if self.starts_word[token] else self._later).add(letters)
            self.tokens_of[letters].append(token)

    def can_spell(self, word: str) -> bool:
        if "" in self._first and self._later.issuperset(word):
            return True
        ends: list[int] = []  # of the beginnings of the word that can be spelt
        for end in range(len(word) + 1):
            if word[:end] in self._first or any(word[at:end] in self._later for at in ends):
                ends.append(end)
        return len(word) in ends

    def greedily(self, word: str) -> Iterator[int]:
        """The word's tokens, the longest first at each place, for as long as any fits."""
        rest, subwords = word, self._first
        while fitting := [rest[:end] for end in range(len(rest) + 1) if rest[:end] in subwords]:
            tokens, is_first = self.tokens_of[fitting[-1]], subwords is self._first
            yield from (token for token in tokens if self.starts_word[token] == is_first)
            rest, subwords = rest.removeprefix(fitting[-1]), self._later


class Forks(NamedTuple):
    """The tokens after which a prefix still begins some words."""

    tokens: np.ndarray
    bounds: np.ndarray  # (2, tokens): the first of those words, and the one past the last


class Lexicon:
    """Words in spelling order, which makes a prefix tree: a prefix's words lie side by side."""

    def __init__(self, words: Iterable[str], spelling: Spelling) -> None:
        self.words, self.spelling = sorted(words), spelling
        self._stems = {s[:end] for s in spelling.tokens_of for end in range(len(s))}
        self.forks = lru_cache(_CACHED_PREFIXES)(self._find_forks)

    def has_prefix(self, prefix: str) -> bool:
        first = bisect_left(self.words, prefix)
        return first < len(self.words) and self.words[first].startswith(prefix)

    def bounds(self, prefix: str) -> tuple[int, int]:
        """Return the place of the first word with this prefix, and that past the last."""
        return bisect_left(self.words, prefix), bisect_left(self.words, prefix + _LAST_CHARACTER)

    def _find_forks(self, prefix: str) -> Forks:
        """Walk down the tree for as long as the letters on the way begin some token."""
        words, found = self.words, list[tuple[int, int, int]]()
        stack = [("", *self.bounds(prefix))]
        while stack:
            letters, first, last = stack.pop()
            found += [(token, first, last) for token in self.spelling.tokens_of.get(letters, ())]
            if letters in self._stems and first < last:
                first += words[first] == prefix + letters
                while first < last:
                    longer = words[first][: len(prefix) + len(letters) + 1]
                    past = bisect_left(words, longer + _LAST_CHARACTER, first + 1, last)
                    stack.append((longer[len(prefix) :], first, past))
                    first = past
        columns = np.array(found).T
        return Forks(columns[0], columns[1:])
