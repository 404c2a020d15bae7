"""What the model and the supervised objective ask of a head."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn

from asrkit.config import option
from asrkit.data.batch import SpeechBatch, TextBatch
from asrkit.formats.vocabulary import Vocabulary
from asrkit.models.padding import Encoded
from asrkit.scoring.alignment import count_errors
from asrkit.search.ctc import CtcLogProbs
from asrkit.search.fusion import LanguageModels
from asrkit.search.interface import Decoding, Search
from asrkit.search.joint import Branches
from asrkit.search.options import DecodeOptions
from asrkit.search.scorers import Scorer

SamplerName = Literal["auto", "ctc", "attention", "nbest"]


@dataclass(frozen=True)
class LossOptions:
    """Loss"""

    lsm_weight: float = option(
        0.0, "Label smoothing weight in the attention loss.", at_least=0, at_most=0.99
    )
    lsm_type: Literal["unigram"] | None = option(
        None,
        "The RNN decoder's label smoothing, towards the training set's token frequencies. "
        "Without it, that decoder has none.",
    )
    transformer_length_normalized_loss: bool = option(
        True, "Average the attention loss over tokens, not utterances. The RNN decoder never does."
    )
    intermediate_ctc_weight: float = option(
        0.0,
        "Weight of the CTC loss at intermediate-ctc-layer. It is taken from the attention "
        "loss's share or, without a decoder, from the last layer's CTC.",
        at_least=0,
        at_most=1,
    )


class LossSetup(NamedTuple):
    """What a run tells the heads about their losses."""

    options: LossOptions
    token_frequencies: Tensor | None = None  # (vocabulary,), given with lsm-type
    # From CTC's log-probabilities and the utterances' ids to those that its loss is trained on
    restrict_ctc: Callable[[Tensor, Sequence[str]], Tensor] | None = None
    training: bool = True


class Outputs:
    """The encoder's frames for a batch, and CTC's log-probabilities once they are asked for."""

    def __init__(self, encoded: Encoded, ctc: CtcLogProbs) -> None:
        self.encoded = encoded
        self._ctc = ctc
        self._has_gradients = torch.is_grad_enabled()

    @cached_property
    def ctc_log_probs(self) -> Tensor:
        """(batch, frames, vocabulary). They keep their gradient if first read under `no_grad`."""
        with torch.set_grad_enabled(self._has_gradients):
            return self._ctc(self.encoded.frames)


class Measured(NamedTuple):
    """A head's results for one batch."""

    sums: dict[str, Tensor]
    guesses: list[list[int]] | None = None  # in validation: its transcripts, without a beam


@dataclass(eq=False)
class Head(ABC):
    """Networks on top of the encoder, with their loss and their search.

    It is not a module: the model holds its `networks`, so that weights keep ESPnet1's names.
    """

    vocabulary: Vocabulary
    weight: float  # of its loss

    @property
    @abstractmethod
    def networks(self) -> dict[str, nn.Module]:
        """Its modules, by their names in the model."""

    @abstractmethod
    def terms(self, setup: LossSetup) -> dict[str, float]:
        """Return the weights of its loss terms, by name."""

    @abstractmethod
    def counts(self, batch: SpeechBatch, setup: LossSetup) -> dict[str, float]:
        """Return what each of its sums is divided by."""

    @abstractmethod
    def sums(self, batch: SpeechBatch, outputs: Outputs, setup: LossSetup) -> Measured:
        """Sum its terms, and whatever else it logs, over the batch."""

    def scales(self, counts: Mapping[str, float]) -> dict[str, float]:
        """Return factors for those of its terms whose weights depend on a window's counts."""
        return {}

    @abstractmethod
    def log_probs(self, text: TextBatch, encoded: Encoded) -> Tensor:
        """Return each transcript's log-probability, as (batch,)."""

    def scorer(self) -> Scorer[Any] | None:
        """Return its scorer for the joint beam search, beside CTC's."""
        return None

    def search(
        self, ctc: CtcLogProbs | None, options: DecodeOptions, lms: LanguageModels, timed: bool
    ) -> Search:
        """Build the search that this head leads, helped by the model's CTC if there is one."""
        return Branches(ctc, self.scorer(), self.vocabulary).search(options, lms, timed)

    def live_search(
        self, ctc: CtcLogProbs | None, options: DecodeOptions, lms: LanguageModels
    ) -> Callable[[], Decoding]:
        """The same for live speech, which is left to CTC unless the head goes frame by frame."""
        return Branches(ctc, None, self.vocabulary).live_search(options, lms)


def token_errors(batch: TextBatch, guesses: list[list[int]]) -> Tensor:
    return torch.tensor(sum(map(count_errors, batch.transcripts(), guesses)))
