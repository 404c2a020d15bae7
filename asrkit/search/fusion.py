"""The language models that a search adds to its scores, by shallow fusion."""

from typing import Any, NamedTuple

from asrkit.errors import UserError
from asrkit.formats.vocabulary import Vocabulary
from asrkit.models.lm import LanguageModel
from asrkit.search.hot_words import HotWords
from asrkit.search.lookahead import LookAheadScorer, WordLm
from asrkit.search.ngram import NgramScorer
from asrkit.search.options import JointOptions
from asrkit.search.scorers import Automaton, LmAutomaton, LmScorer, Scorer
from asrkit.search.word_ngram import WordNgram
from asrkit.search.word_scorer import WordNgramScorer


class LanguageModels(NamedTuple):
    neural: LanguageModel | WordLm | None = None
    ngram: NgramScorer | None = None
    words: WordNgram | None = None
    hot_words: HotWords | None = None

    def neural_scorer(self, vocabulary: Vocabulary) -> Scorer[Any] | None:
        if isinstance(self.neural, WordLm):
            return LookAheadScorer(self.neural, vocabulary)
        return LmScorer(self.neural) if self.neural else None

    def of_words(self, options: JointOptions) -> list[tuple[float, Automaton[Any]]]:
        """The word n-gram model and the hot words, with their weights."""
        scorers: list[tuple[float, Automaton[Any]]] = []
        if self.words:
            scorers.append((1.0, WordNgramScorer(self.words, options)))
        if self.hot_words and options.hot_word_weight:
            scorers.append((options.hot_word_weight, self.hot_words))
        return scorers

    def of_tokens(self, options: JointOptions) -> list[tuple[float, Automaton[Any]]]:
        """The n-gram model over tokens, if it has any weight."""
        return [(options.ngram_weight, self.ngram)] if self.ngram and options.ngram_weight else []

    def automata(
        self, options: JointOptions, vocabulary: Vocabulary
    ) -> list[tuple[float, Automaton[Any]]]:
        """All of them, for a search that goes frame by frame."""
        scorers = self.of_words(options) + self.of_tokens(options)
        if isinstance(self.neural, WordLm):
            cause = "neither a transducer nor live decoding takes a neural LM over words"
            raise UserError(cause, cure="Give --word-ngram, or an LM over the model's tokens.")
        if self.neural and options.lm_weight:
            scorers.append((options.lm_weight, LmAutomaton(self.neural, vocabulary.start)))
        return scorers
