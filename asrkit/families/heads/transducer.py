"""The transducer as a head: a predictor and a joint network (Graves 2012)."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from asrkit.config import option
from asrkit.data.batch import SpeechBatch, TextBatch
from asrkit.errors import UserError
from asrkit.families.heads.interface import Head, LossSetup, Measured, Outputs, token_errors
from asrkit.formats.vocabulary import Vocabulary
from asrkit.models.options import dropout_option
from asrkit.models.padding import Encoded
from asrkit.models.transducer import (
    JointNetwork,
    PredictorOptions,
    RecurrentPredictor,
    StatelessPredictor,
)
from asrkit.models.transducer_loss import (
    lattice_scores,
    monotonic_losses,
    transducer_losses,
    with_delay_penalty,
)
from asrkit.search.ctc import CtcLogProbs
from asrkit.search.fusion import LanguageModels
from asrkit.search.interface import Decoding, OneByOne, Search
from asrkit.search.options import DecodeOptions
from asrkit.search.transducer import Transducer


@dataclass(frozen=True)
class TransducerOptions(PredictorOptions):
    """The transducer"""

    transducer_weight: float = option(1.0, "Weight of the transducer's loss.", at_least=0)
    use_ctc_loss: bool = option(False, "Give the transducer a CTC branch, as a further loss.")
    ctc_loss_weight: float = option(
        0.5, "Weight of the CTC branch's loss, with use-ctc-loss.", at_least=0, at_most=1
    )
    ctc_loss_dropout_rate: float = dropout_option(
        0.0, "Dropout rate before the transducer's CTC branch."
    )
    fastemit_lambda: float = option(
        0.0, "FastEmit: how much more tokens are rewarded than blanks, for less delay.", at_least=0
    )
    delay_penalty: float = option(
        0.0,
        "What a token loses in training for each frame that it comes later. Below 0 it gains, and "
        "so waits for more speech.",
        at_least=-1,
        at_most=1,
    )
    monotonic_transducer: bool = option(
        False, "A token uses up its frame, as the blank does. This needs use-ctc-loss."
    )

    def __post_init__(self) -> None:
        # CTC's checks then name the utterances that have more tokens than frames.
        if self.monotonic_transducer and not (self.use_ctc_loss and self.ctc_loss_weight):
            raise UserError("monotonic-transducer needs a CTC branch", cure="Set use-ctc-loss.")


@dataclass(eq=False)
class TransducerHead(Head):
    predictor: RecurrentPredictor | StatelessPredictor
    joint: JointNetwork
    options: TransducerOptions

    @classmethod
    def build(
        cls, vocabulary: Vocabulary, width: int, options: TransducerOptions
    ) -> "TransducerHead":
        kind = StatelessPredictor if options.dtype == "stateless" else RecurrentPredictor
        predictor, joint = kind(vocabulary, options), JointNetwork(width, vocabulary, options)
        return cls(vocabulary, options.transducer_weight, predictor, joint, options)

    @property
    def networks(self) -> dict[str, nn.Module]:
        return {"predictor": self.predictor, "joint_network": self.joint}

    def terms(self, setup: LossSetup) -> dict[str, float]:
        return {"loss_transducer": self.weight}

    def counts(self, batch: SpeechBatch, setup: LossSetup) -> dict[str, float]:
        counts: dict[str, float] = {"loss_transducer": len(batch)}
        return counts if setup.training else counts | {"acc": int(batch.token_lengths.sum())}

    def sums(self, batch: SpeechBatch, outputs: Outputs, setup: LossSetup) -> Measured:
        encoded, options = outputs.encoded, self.options
        delay_penalty = options.delay_penalty if setup.training else 0
        losses = self._losses(batch, encoded, delay_penalty, options.fastemit_lambda)
        sums = {"loss_transducer": losses.sum()}
        if setup.training:
            return Measured(sums)
        greedy = self.search(None, DecodeOptions(search="greedy"), LanguageModels(), timed=False)
        with torch.no_grad():
            best = [nbest[0].tokens if nbest else [] for nbest in greedy(encoded)]
        return Measured(sums | {"acc": batch.token_lengths.sum() - token_errors(batch, best)}, best)

    def log_probs(self, text: TextBatch, encoded: Encoded) -> Tensor:
        return -self._losses(text, encoded)

    def search(
        self, ctc: CtcLogProbs | None, options: DecodeOptions, lms: LanguageModels, timed: bool
    ) -> Search:
        return OneByOne(self.live_search(ctc, options, lms))

    def live_search(
        self, ctc: CtcLogProbs | None, options: DecodeOptions, lms: LanguageModels
    ) -> Callable[[], Decoding]:
        automata = lms.automata(options, self.vocabulary) if options.search == "beam" else []
        parts = self.predictor, self.joint, self.vocabulary
        ctc = ctc if options.ctc_weight else None
        is_monotonic = self.options.monotonic_transducer
        return Transducer(*parts, options, automata, is_monotonic, ctc).decoding()

    def _losses(
        self, text: TextBatch, encoded: Encoded, delay_penalty: float = 0, fastemit: float = 0
    ) -> Tensor:
        """Return each utterance's loss, as (batch,)."""
        joint, counts = self.joint, (encoded.lengths, text.token_lengths)
        predicted, _ = self.predictor(F.pad(text.tokens, (1, 0), value=self.vocabulary.blank), [])
        inputs = joint.lin_enc(encoded.frames), joint.lin_dec(predicted)
        scores = lattice_scores(joint, *inputs, text.tokens, *counts, self.vocabulary)
        if delay_penalty:
            scores = with_delay_penalty(scores, encoded.lengths, delay_penalty)
        losses = monotonic_losses if self.options.monotonic_transducer else transducer_losses
        return losses(scores, *counts, fastemit)
