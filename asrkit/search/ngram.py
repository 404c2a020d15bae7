"""An ARPA n-gram model over the recogniser's tokens, as a scorer."""

import logging
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from asrkit.errors import UserError, some
from asrkit.formats import arpa
from asrkit.formats.arpa import Arpa, Context
from asrkit.formats.vocabulary import Vocabulary
from asrkit.models.padding import Encoded
from asrkit.search.scorers import Scorer, Survivors
from asrkit.text.tokenizers import SPACE

logger = logging.getLogger(__name__)
_UNSEEN = -100.0  # what KenLM gives an unknown word in a model without <unk>
_CACHED_SCORES = 2**24


class NgramScorer(Scorer[list[Context]]):
    """Its scores are to base 10, as ESPnet1 takes them from KenLM, so that weights carry over."""

    def __init__(self, model: Arpa, vocabulary: Vocabulary) -> None:
        self.model = model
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

    def start(self, encoded: Encoded) -> list[Context]:
        return [self._extend((), arpa.START)] * len(encoded.frames)

    def score(self, state: list[Context], last_tokens: Tensor) -> tuple[Tensor, list[Context]]:
        scores = np.stack([self._after(context) for context in state])[:, self._places]
        by_hypothesis = torch.from_numpy(scores).unflatten(0, last_tokens.shape)
        return by_hypothesis.to(last_tokens.device), state

    def select(self, state: list[Context], survivors: Survivors) -> list[Context]:
        return [
            self._extend(before, self.words[token]) for before, token in survivors.of_list(state)
        ]

    def _extend(self, context: Context, word: str) -> Context:
        return (*context, word)[len(context) + 1 >= self.model.order :]

    def _scores_after(self, context: Context) -> np.ndarray:
        if context:
            scores = self._after(context[1:]) + self.model.backoffs.get(context, 0.0)
        else:
            scores = np.full(len(self._place), _UNSEEN)
        for word, score in self.model.following.get(context, {}).items():
            if word in self._place:
                scores[self._place[word]] = score
        return scores
