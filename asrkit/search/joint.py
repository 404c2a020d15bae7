"""The beam search of a hybrid recogniser with a language model."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from asrkit.config import option
from asrkit.formats.vocabulary import Vocabulary
from asrkit.models.asr import AsrModel
from asrkit.models.lm import LanguageModel
from asrkit.search.beam import BeamOptions, BeamSearch
from asrkit.search.ctc import CtcPrefixScorer
from asrkit.search.scorers import DecoderScorer, LmScorer, Scorer

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class JointOptions(BeamOptions):
    """Scores. A step's is (1 - ctc-weight) x attention + ctc-weight x CTC + lm-weight x LM"""

    ctc_weight: float = option(0.0, "CTC's share of the score.", at_least=0, at_most=1)
    lm_weight: float = option(0.1, "The language model's weight.", at_least=0)


def joint_search(
    model: AsrModel,
    vocabulary: Vocabulary,
    options: JointOptions,
    lm: LanguageModel | None,
    ctc_head: Callable[[Tensor], Tensor] | None = None,
) -> BeamSearch:
    """`ctc_head` takes the place of the model's own."""
    ctc_weight = options.ctc_weight if model.ctc and model.decoder else float(bool(model.ctc))
    if ctc_weight != options.ctc_weight:
        logger.warning("this model has one branch, so ctc-weight is %g", ctc_weight)
    scorers: list[tuple[float, Scorer[Any]]] = []
    if model.decoder:
        scorers.append((1 - ctc_weight, DecoderScorer(model.decoder)))
    if model.ctc:
        prefixes = CtcPrefixScorer(ctc_head or model.ctc, vocabulary.blank, vocabulary.end)
        scorers.append((ctc_weight, prefixes))
    if lm:
        scorers.append((options.lm_weight, LmScorer(lm)))
    used = [(weight, scorer) for weight, scorer in scorers if weight > 0]
    return BeamSearch(used, vocabulary.blank, vocabulary.end, options)
