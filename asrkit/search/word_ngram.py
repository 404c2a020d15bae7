"""An n-gram model over words, as the probabilities of what a recogniser can spell."""

import logging
import math
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from asrkit.errors import UserError, some
from asrkit.formats.arpa import END, NEVER, START, UNKNOWN, Arpa, Context
from asrkit.formats.kenlm import KenLm, is_for_kenlm
from asrkit.formats.vocabulary import Vocabulary
from asrkit.formats.word_list import read_word_list
from asrkit.search.lexicon import Lexicon, Spelling
from asrkit.text.casing import fold_like
from asrkit.text.tokenizers import SPACE, SYMBOL

logger = logging.getLogger(__name__)
_CACHED_CONTEXTS = 2**16
_RAREST_TOKEN = 1e-4
_ROUNDING = 1e-12  # more than a difference of running sums can lose


class WordNgram:
    """Its scores are natural logarithms, and its words are in the recogniser's case of letter."""

    def __init__(
        self, model: Arpa | KenLm, vocabulary: Vocabulary, listed: list[str] | None = None
    ) -> None:
        self.model, self.vocabulary, self.has_list = model, vocabulary, listed is not None
        unigrams = model.unigrams
        known = [w for w in unigrams if w not in (START, END, UNKNOWN) and unigrams[w] > NEVER]
        fold = _common_case(vocabulary.units, known)
        spelling = Spelling(vocabulary, fold)
        spelt = _spellable(known if listed is None else listed, spelling, fold)
        self.lexicon = Lexicon(spelt, spelling)
        # Of words that differ only in case, the likeliest stands for all.
        by_spelling = {fold(word): word for word in sorted(known, key=unigrams.__getitem__)}
        self._names = {word: by_spelling.get(word, UNKNOWN) for word in self.lexicon.words}
        self._places = {name: i for i, name in enumerate(self._names.values()) if name != UNKNOWN}
        self._unknowns_before = _running_sum(name == UNKNOWN for name in self._names.values())
        self._unigrams_before = _running_sum(
            10 ** min(unigrams[name], 0) if name != UNKNOWN else 0 for name in self._names.values()
        )
        self._rarest = min((unigrams[word] for word in known), default=0.0)
        self._has_unknown = unigrams.get(UNKNOWN, NEVER) > NEVER
        self._gains = lru_cache(_CACHED_CONTEXTS)(self._find_gains)

    @classmethod
    def read(cls, path: Path | None, word_list: Path | None, vocabulary: Vocabulary) -> "WordNgram":
        """With only a list, its words are all equally likely."""
        listed = read_word_list(word_list) if word_list else None
        model: Arpa | KenLm
        if path:
            model = KenLm(path) if is_for_kenlm(path) else Arpa.read(path)
        else:
            words = [*(listed or ()), END]
            model = Arpa(1, {(): dict.fromkeys(words, -math.log10(len(words)))})
        if SPACE in model.unigrams:
            cure = "Give it as --ngram-model."
            raise UserError("it is over the recogniser's tokens, not words", where=path, cure=cure)
        try:
            return cls(model, vocabulary, listed)
        except UserError as error:
            raise error.at(word_list or path) from None

    def __contains__(self, word: str) -> bool:
        return word in self._names

    def score(self, context: Any, word: str | None) -> float:
        """None is an unknown word. In a model without <unk>, that is as likely as the rarest."""
        name = self._names.get(word or "", UNKNOWN)
        is_scored = name != UNKNOWN or self._has_unknown
        return math.log(10) * (self.model.score(context, name) if is_scored else self._rarest)

    def end_score(self, context: Any) -> float:
        return math.log(10) * self.model.score(context, END)

    def after(self, context: Any, word: str | None) -> Any:
        return self.model.after(context, self._names.get(word or "", UNKNOWN))

    def look_ahead(self, context: Any, bounds: np.ndarray) -> np.ndarray:
        """The score of all the words in each range of the lexicon, taken together.

        KenLM cannot list what follows a context, so with it this goes by the unigrams.
        """
        before = self._unigrams_before[bounds]
        if isinstance(self.model, Arpa):
            for start in reversed(range(len(context))):
                backoff, places, gains_before = self._gains(context[start:])
                before = backoff * before + gains_before[places.searchsorted(bounds)]
        if self._unknowns_before[-1]:
            before += math.exp(self.score(context, None)) * self._unknowns_before[bounds]
        return np.log(np.maximum(before[1] - before[0], 0) + _ROUNDING)

    @cached_property
    def token_log_prior(self) -> np.ndarray:
        """Each token's share of the text that the unigrams describe. 0 for the blank."""
        counts = np.zeros(len(self.vocabulary))
        for word, chance in zip(self.lexicon.words, np.diff(self._unigrams_before), strict=True):
            for token in self.lexicon.spelling.greedily(word):
                counts[token] += chance
        # A token of no word is not known to be rare.
        shares = np.where(counts > 0, counts / (counts.sum() or 1), 1 / len(counts))
        shares[list(self.vocabulary.special)] = 1
        return np.log(np.maximum(shares, _RAREST_TOKEN))

    @property
    def most_above_look_ahead(self) -> float:
        """By how much a word's own score can exceed the look-ahead that led to it."""
        return 0.0 if isinstance(self.model, Arpa) else -math.log(10) * self._rarest

    def _find_gains(self, context: Context) -> tuple[float, np.ndarray, np.ndarray]:
        """A context scales all probabilities by its back-off, and adds to those of a few words.

        Return the back-off, these words' places, and the running sum of what is added.
        """
        model = self.model
        assert isinstance(model, Arpa)
        backoff = 10 ** min(model.backoffs.get(context, 0.0), -NEVER)
        gains = sorted(
            (place, 10 ** min(score, 0) - backoff * 10 ** min(model.score(context[1:], word), 0))
            for word, score in model.following.get(context, {}).items()
            if (place := self._places.get(word)) is not None
        )
        return backoff, np.array([p for p, _ in gains], int), _running_sum(g for _, g in gains)


def _running_sum(values: Iterable[float]) -> np.ndarray:
    return np.cumsum([0.0, *values])


def _common_case(tokens: list[str], words: list[str]) -> Callable[[str], str]:
    """The tokens' case of letter; or the words', if the tokens have both."""
    letters = ("".join(s for s in side if not SYMBOL.fullmatch(s)) for side in (tokens, words))
    return next(filter(None, map(fold_like, letters)), str)


def _spellable(words: list[str], spelling: Spelling, fold: Callable[[str], str]) -> set[str]:
    left_out = [word for word in words if not spelling.can_spell(fold(word))]
    are_letters = all(len(s) <= 1 or SYMBOL.fullmatch(s) for s in spelling.tokens_of)
    if are_letters and not spelling.marks_words and len(left_out) > len(words) / 2:
        cause = f"the recogniser has neither {SPACE} nor subwords to show where words end"
        raise UserError(cause, cure="Give a model of its characters as --ngram-model.")
    if len(left_out) == len(words):
        raise UserError(f"the recogniser can spell none of its words, such as {some(words)}")
    if left_out:
        said = "the recogniser cannot spell %d of the %d words, which are left out: %s"
        logger.warning(said, len(left_out), len(words), some(left_out, 20))
    return set(map(fold, words)) - set(map(fold, left_out))
