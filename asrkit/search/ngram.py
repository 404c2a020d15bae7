"""An ARPA n-gram model over the recogniser's tokens, as a scorer."""

import logging
from functools import lru_cache
from pathlib import Path

import numpy as np

from asrkit.errors import UserError, some
from asrkit.formats import arpa
from asrkit.formats.arpa import Arpa, Context
from asrkit.formats.vocabulary import Vocabulary
from asrkit.search.scorers import Automaton
from asrkit.text.tokenizers import SPACE

logger = logging.getLogger(__name__)
_CACHED_SCORES = 2**24


class NgramScorer(Automaton[Context]):
    """Its scores are to base 10, as ESPnet1 takes them from KenLM, so that weights carry over."""

    def __init__(self, model: Arpa, vocabulary: Vocabulary) -> None:
        self.model, self.first_state = model, model.start
        spelt, known = list(vocabulary.tokens), model.following[()]
        spelt[vocabulary.end] = arpa.END
        self.words = [token if token in known else arpa.UNKNOWN for token in spelt]
        self._place = {word: place for place, word in enumerate(dict.fromkeys(self.words))}
        self._places = np.array([self._place[word] for word in self.words])
        self._after = lru_cache(_CACHED_SCORES // len(self._place))(self._scores_after)

    @classmethod
    def read(cls, path: Path, vocabulary: Vocabulary) -> "NgramScorer":
        model = Arpa.read(path, vocabulary.tokens)
        tokens = [token for token in vocabulary.units if token != arpa.UNKNOWN]
        if lacking := [token for token in tokens if token not in model.following[()]]:
            if SPACE in lacking or len(lacking) > len(tokens) / 2:
                cure = "Estimate it on text in the recogniser's tokens, from `asrkit tokenize`."
                raise UserError(f"it lacks the tokens {some(lacking)}", where=path, cure=cure)
            logger.warning("%s lacks %s, which it scores as unknown", path, some(lacking))
        return cls(model, vocabulary)

    def scores_after(self, state: Context) -> np.ndarray:
        return self._after(state)[self._places]

    def advance(self, state: Context, token: int) -> Context:
        return self.model.after(state, self.words[token])

    def _scores_after(self, context: Context) -> np.ndarray:
        if context:
            scores = self._after(context[1:]) + self.model.backoffs.get(context, 0.0)
        else:
            scores = np.full(len(self._place), arpa.UNSEEN)
        for word, score in self.model.following.get(context, {}).items():
            if word in self._place:
                scores[self._place[word]] = score
        return scores
