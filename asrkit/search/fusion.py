"""The language models that a search adds to its scores, by shallow fusion."""

from typing import Any, NamedTuple

from asrkit.formats.vocabulary import Vocabulary
from asrkit.models.lm import LanguageModel
from asrkit.search.lookahead import LookAheadScorer, WordLm
from asrkit.search.ngram import NgramScorer
from asrkit.search.scorers import LmScorer, Scorer
from asrkit.search.word_ngram import WordNgram


class LanguageModels(NamedTuple):
    neural: LanguageModel | WordLm | None = None
    ngram: NgramScorer | None = None
    words: WordNgram | None = None

    def neural_scorer(self, vocabulary: Vocabulary) -> Scorer[Any] | None:
        if isinstance(self.neural, WordLm):
            return LookAheadScorer(self.neural, vocabulary)
        return LmScorer(self.neural) if self.neural else None
