"""A word n-gram model as a scorer of characters or subwords.

An unfinished word has the score of all the words that it may become, and each token is scored by
how it changes that. Over a whole word, these changes add up to the word's own score.
"""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from asrkit.search.options import JointOptions
from asrkit.search.scorers import Automaton
from asrkit.search.word_ngram import WordNgram

_CACHED_SCORES = 2**21


class _Place(NamedTuple):
    context: Any  # the model's, of the finished words
    prefix: str | None  # the unfinished word; None once no word of the lexicon begins so


class WordNgramScorer(Automaton[_Place]):
    """Its scores are weighted already, since the word bonus has no weight."""

    def __init__(self, ngram: WordNgram, options: JointOptions) -> None:
        self.ngram, self.options = ngram, options
        self.first_state = _Place(ngram.model.start, "")
        self.highest_score = (
            max(options.word_bonus, 0) + options.word_ngram_weight * ngram.most_above_look_ahead
        )
        self._is_open = not (options.closed_vocabulary or ngram.has_list)
        self._spelling = ngram.lexicon.spelling
        self._lengths = np.array([len(letters) for letters in self._spelling.letters])
        self._without_letters = np.flatnonzero(self._lengths == 0)
        cached = lru_cache(_CACHED_SCORES // len(self._lengths))
        self._scores, self._openings = cached(self._find_scores), cached(self._find_openings)

    def scores_after(self, state: _Place) -> np.ndarray:
        return self._scores(state)

    def advance(self, state: _Place, token: int) -> _Place:
        context, prefix = state
        if self._spelling.starts_word[token]:
            context, prefix = self._context_after(state), ""
        if prefix is not None:
            prefix += self._spelling.letters[token]
            prefix = prefix if self.ngram.lexicon.has_prefix(prefix) else None
        return _Place(context, prefix)

    def _context_after(self, place: _Place) -> Any:
        """Once the unfinished word is taken as finished. Further spaces finish nothing."""
        return place.context if place.prefix == "" else self.ngram.after(*place)

    def _find_scores(self, place: _Place) -> np.ndarray:
        context, prefix = place
        weight, end = self.options.word_ngram_weight, self.ngram.vocabulary.end
        if prefix is None:  # it has paid for being unknown, and only pays for further letters
            finished, going_on = 0.0, -weight * self.options.unknown_letter_cost * self._lengths
        elif prefix:
            finished = self._word_score(context, prefix)
            going_on = self._look_ahead(context, prefix)
        else:
            finished, going_on = 0.0, self._openings(context)
        after = self._context_after(place)
        scores = np.where(self._spelling.starts_word, finished + self._openings(after), going_on)
        scores[end] = finished + weight * self.ngram.end_score(after)
        return scores - going_on[end]  # which adds no letter, and so is the score until now

    def _word_score(self, context: Any, word: str) -> float:
        options, score = self.options, self.ngram.score(context, word)
        if word not in self.ngram:
            if not self._is_open:
                return -math.inf
            score -= options.unknown_letter_cost * len(word)
        return options.word_ngram_weight * score + options.word_bonus

    def _find_openings(self, context: Any) -> np.ndarray:
        scores = self._look_ahead(context, "")
        scores[self._without_letters] = 0
        return scores

    def _look_ahead(self, context: Any, prefix: str) -> np.ndarray:
        """For each token, the score of the prefix with the token's letters after it."""
        options, (tokens, bounds) = self.options, self.ngram.lexicon.forks(prefix)
        known = self.ngram.look_ahead(context, bounds)
        if self._is_open:
            costs = options.unknown_letter_cost * (len(prefix) + self._lengths)
            unknown = self.ngram.score(context, None) - costs
            known = np.logaddexp(known, unknown[tokens])
            scores = options.word_ngram_weight * unknown
        else:
            scores = np.full(len(self._lengths), -math.inf)
        scores[tokens] = options.word_ngram_weight * np.minimum(known, 0)
        return scores + options.word_bonus
