"""A word language model as a scorer of characters or subwords (Hori et al. 2018).

A token is scored by the share of the words that start with the hypothesis's unfinished word
which it leaves possible. Over a whole word, these shares multiply to the word's probability.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from asrkit.errors import UserError
from asrkit.formats.vocabulary import UNKNOWN, Vocabulary
from asrkit.models.layers import Cache
from asrkit.models.lm import LanguageModel
from asrkit.models.padding import Encoded
from asrkit.search.lexicon import Lexicon, Spelling
from asrkit.search.scorers import Scorer, Survivors
from asrkit.text.tokenizers import SPACE

_OOV_PENALTY = 1e-4  # ESPnet1's, times the probability of <unk>, for leaving the word list
_FLOOR = 1e-10


class WordLm(NamedTuple):
    network: LanguageModel
    words: Vocabulary


@dataclass(eq=False)
class _History:
    """What the language model makes of some finished words. Hypotheses share it."""

    length: int
    cache: Cache
    cumulative: np.ndarray  # [n] is the probability of the first n words, in spelling order
    unknown: float
    end: float
    after: dict[int, "_History"] = field(default_factory=dict)  # by the next word's id


class _Place(NamedTuple):
    history: _History
    prefix: str | None  # the unfinished word; None before a first subword, which finishes no word


class LookAheadScorer(Scorer[list[_Place]]):
    def __init__(self, lm: WordLm, vocabulary: Vocabulary) -> None:
        self.lm = lm
        self.end = vocabulary.end
        spelling = Spelling(vocabulary)
        if not spelling.marks_words:
            cause = f"a word LM needs {SPACE} or subwords among the recogniser's tokens"
            raise UserError(cause, cure="Over whole words, give it as --rnnlm.")
        self._first_prefix = "" if SPACE in vocabulary else None
        self._starts_word, self._letters = spelling.starts_word, spelling.letters
        self._has_letters = np.array(list(map(bool, self._letters)))
        self._lexicon = Lexicon(set(lm.words.units) - {UNKNOWN}, spelling)
        self._sorted_ids = np.array(lm.words.encode(self._lexicon.words), dtype=int)
        (self._unknown,) = lm.words.encode([UNKNOWN])

    def start(self, encoded: Encoded) -> list[_Place]:
        (history,) = self._run([self.lm.words.start], [])
        return [_Place(history, self._first_prefix)] * len(encoded.frames)

    def score(self, state: list[_Place], last_tokens: Tensor) -> tuple[Tensor, list[_Place]]:
        self._finish_words(state)
        scores = torch.from_numpy(np.log(np.stack([self._shares(place) for place in state])))
        return scores.to(last_tokens.device).unflatten(0, last_tokens.shape), state

    def select(self, state: list[_Place], survivors: Survivors) -> list[_Place]:
        return [
            _Place(self._after(place), self._letters[token])
            if self._starts_word[token]
            else _Place(place.history, (place.prefix or "") + self._letters[token])
            for place, token in survivors.of_list(state)
        ]

    def _shares(self, place: _Place) -> np.ndarray:
        history, prefix, after = place.history, place.prefix or "", self._after(place)
        first, last = self._lexicon.bounds(prefix)
        if first == last:  # it has left the list and paid for that, so any spelling is free
            going_on, finishing = np.ones(len(self._letters)), 1.0
        else:
            left = max(history.cumulative[last] - history.cumulative[first], _FLOOR**2)
            going_on = self._spelling(history, prefix, left if prefix else 1.0)
            if self._lexicon.words[first] == prefix:
                finishing = (history.cumulative[first + 1] - history.cumulative[first]) / left
            elif prefix:
                finishing = history.unknown * _OOV_PENALTY
            else:
                finishing = float(place.prefix is None)
        beginning = np.where(self._has_letters, self._spelling(after, "", 1.0), 1.0)
        shares = np.where(self._starts_word, max(finishing, _FLOOR) * beginning, going_on)
        shares[self.end] = max(finishing, _FLOOR) * max(after.end, _FLOOR)
        return shares

    def _spelling(self, history: _History, prefix: str, left: float) -> np.ndarray:
        """For each token, the share of `left` that the words which go on with it have."""
        tokens, (first, last) = self._lexicon.forks(prefix)
        shares = np.full(len(self._letters), history.unknown * _OOV_PENALTY)
        shares[tokens] = (history.cumulative[last] - history.cumulative[first]) / left
        return shares.clip(min=_FLOOR)

    def _word_id(self, prefix: str) -> int:
        return self.lm.words.encode([prefix])[0]

    def _after(self, place: _Place) -> _History:
        """The history once the unfinished word is taken as finished."""
        history, prefix = place
        return history if prefix is None else history.after[self._word_id(prefix)]

    def _finish_words(self, places: Iterable[_Place]) -> None:
        """Make the histories that `_after` will want. Those of one length go in one batch."""
        wanted: dict[int, dict[tuple[_History, int], None]] = defaultdict(dict)
        for history, prefix in places:
            if prefix is not None and (word := self._word_id(prefix)) not in history.after:
                wanted[history.length][history, word] = None
        for pairs in wanted.values():
            made = self._run([word for _, word in pairs], [history for history, _ in pairs])
            for (history, word), longer in zip(pairs, made, strict=True):
                history.after[word] = longer

    def _run(self, words: list[int], before: list[_History]) -> list[_History]:
        layers = zip(*(history.cache for history in before), strict=True)
        past = [(torch.stack([a for a, _ in x]), torch.stack([b for _, b in x])) for x in layers]
        device = next(self.lm.network.parameters()).device
        logits, cache = self.lm.network(torch.tensor(words, device=device)[:, None], past)
        length = before[0].length + 1 if before else 0
        return [
            _History(
                length,
                [(first[row], second[row]) for first, second in cache],
                np.concatenate([[0.0], probs[self._sorted_ids].cumsum()]),
                unknown=probs[self._unknown],
                end=probs[self.lm.words.end],
            )
            for row, probs in enumerate(logits[:, 0].double().softmax(dim=1).cpu().numpy())
        ]
