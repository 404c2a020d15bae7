"""The beam search of a hybrid recogniser with a language model."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from torch import Tensor

from asrkit.config import option
from asrkit.formats.vocabulary import Vocabulary
from asrkit.models.asr import AsrModel
from asrkit.models.lm import LanguageModel
from asrkit.search.beam import BeamOptions, BeamSearch
from asrkit.search.ctc import CtcPrefixScorer
from asrkit.search.lookahead import LookAheadScorer, WordLm
from asrkit.search.ngram import NgramScorer
from asrkit.search.scorers import DecoderScorer, LmScorer, Scorer

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class JointOptions(BeamOptions):
    """Scores. A step's is (1 - ctc-weight) x attention + ctc-weight x CTC + lm-weight x LM"""

    ctc_weight: float = option(0.0, "CTC's share of the score.", at_least=0, at_most=1)
    lm_weight: float = option(0.1, "The language model's weight.", at_least=0)
    ngram_weight: float = option(
        0.1, "The n-gram model's, on its logarithms to base 10.", at_least=0
    )
    ngram_scorer: Literal["part", "full"] = option(
        "part", "full lets it into the pre-beam's choice."
    )


def joint_search(
    model: AsrModel,
    vocabulary: Vocabulary,
    options: JointOptions,
    lm: LanguageModel | WordLm | None,
    ctc_head: Callable[[Tensor], Tensor] | None = None,
    ngram: NgramScorer | None = None,
) -> BeamSearch:
    """`ctc_head` takes the place of the model's own."""
    ctc_weight = options.ctc_weight if model.ctc and model.decoder else float(bool(model.ctc))
    if ctc_weight != options.ctc_weight:
        logger.warning("this model has one branch, so ctc-weight is %g", ctc_weight)
    # The pre-beam lies between the early scorers and the late.
    early: list[tuple[float, Scorer[Any]]] = []
    late: list[tuple[float, Scorer[Any]]] = []
    if model.decoder and ctc_weight < 1:
        early.append((1 - ctc_weight, DecoderScorer(model.decoder)))
    if model.ctc and ctc_weight > 0:
        prefixes = CtcPrefixScorer(ctc_head or model.ctc, vocabulary.blank, vocabulary.end)
        late.append((ctc_weight, prefixes))
    if lm and options.lm_weight:
        scorer = LookAheadScorer(lm, vocabulary) if isinstance(lm, WordLm) else LmScorer(lm)
        early.append((options.lm_weight, scorer))
    if ngram and options.ngram_weight:
        (early if options.ngram_scorer == "full" else late).append((options.ngram_weight, ngram))
    proposers = len(early) if ctc_weight < 1 else 0
    return BeamSearch(early + late, vocabulary.blank, vocabulary.end, options, proposers)
