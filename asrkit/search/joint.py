"""The searches of a recogniser with a CTC head, an attention decoder, or both."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from asrkit.errors import UserError
from asrkit.formats.vocabulary import Vocabulary
from asrkit.search.beam import BeamSearch
from asrkit.search.ctc import (
    CtcLogProbs,
    CtcPrefixScorer,
    GreedyCtcSearch,
    TimedByCtc,
    WithoutPrior,
)
from asrkit.search.ctc_beam import CtcBeamSearch, CtcDecoding
from asrkit.search.fusion import LanguageModels
from asrkit.search.interface import Decoding, Search
from asrkit.search.options import DecodeOptions
from asrkit.search.scorers import Scorer

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Branches:
    ctc: CtcLogProbs | None
    attention: Scorer[Any] | None
    vocabulary: Vocabulary

    def search(self, options: DecodeOptions, lms: LanguageModels, timed: bool) -> Search:
        search = self._greedy() if options.search == "greedy" else self._joint(options, lms)
        return TimedByCtc(search, self.ctc, self.vocabulary.blank) if timed and self.ctc else search

    def live_search(self, options: DecodeOptions, lms: LanguageModels) -> Callable[[], Decoding]:
        """By CTC alone, since attention needs the whole utterance."""
        if self.ctc is None:
            raise UserError("live decoding needs CTC or a transducer, which this model lacks")
        if options.search == "greedy":
            lms = LanguageModels()
        automata = lms.automata(options, self.vocabulary)
        search = CtcBeamSearch(_fusing(self.ctc, options, lms), automata, self.vocabulary, options)
        return partial(CtcDecoding, search, is_greedy=options.search == "greedy")

    def _greedy(self) -> Search:
        if self.ctc is None:
            cause = "greedy search needs CTC, which this model lacks"
            raise UserError(cause, cure="Use --search beam.")
        return GreedyCtcSearch(self.ctc, self.vocabulary.blank)

    def _joint(self, options: DecodeOptions, lms: LanguageModels) -> Search:
        vocabulary, ctc = self.vocabulary, self.ctc and _fusing(self.ctc, options, lms)
        ctc_weight = options.ctc_weight if ctc and self.attention else float(bool(ctc))
        if ctc_weight != options.ctc_weight:
            logger.warning("this model has one branch, so ctc-weight is %g", ctc_weight)
        # The pre-beam lies between the early scorers and the late.
        early: list[tuple[float, Scorer[Any]]] = []
        late: list[tuple[float, Scorer[Any]]] = []
        if self.attention and ctc_weight < 1:
            early.append((1 - ctc_weight, self.attention))
        if ctc and ctc_weight > 0:
            late.append((ctc_weight, CtcPrefixScorer(ctc, vocabulary.blank, vocabulary.end)))
        if options.lm_weight and (neural := lms.neural_scorer(vocabulary)):
            early.append((options.lm_weight, neural))
        automata, words = lms.of_tokens(options), lms.of_words(options)
        if words and ctc and not early:  # no network has to be run for each token
            return CtcBeamSearch(ctc, [*automata, *words], vocabulary, options)
        (early if options.ngram_scorer == "full" else late).extend(automata)
        early += words
        proposers = len(early) if ctc_weight < 1 else 0
        return BeamSearch(early + late, vocabulary, options, proposers)


def _fusing(ctc: CtcLogProbs, options: DecodeOptions, lms: LanguageModels) -> CtcLogProbs:
    if lms.words and (scale := options.ctc_prior_scale):
        return WithoutPrior(ctc, scale * torch.from_numpy(lms.words.token_log_prior))
    return ctc
