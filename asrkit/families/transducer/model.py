"""A transducer as a recogniser: a hybrid model whose decoder is a predictor and a joint network."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor, nn
from torch.nn import functional as F

from asrkit.config import option
from asrkit.data.batch import SpeechBatch
from asrkit.errors import UserError
from asrkit.families.hybrid.model import HybridModel, HybridOptions
from asrkit.formats.vocabulary import Vocabulary
from asrkit.models.encoders.interface import Encoder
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
    ctc_loss_dropout_rate: float = option(
        0.0, "Dropout rate before the transducer's CTC branch.", at_least=0, at_most=0.99
    )
    fastemit_lambda: float = option(
        0.0, "FastEmit: how much more tokens are rewarded than blanks, for less delay.", at_least=0
    )
    delay_penalty: float = option(
        0.0,
        "What a token loses in training for each frame that it comes later. Below 0 it gains, and "
        "so waits to hear more.",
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


class TransducerModel(HybridModel):
    def __init__(
        self, encoder: Encoder, vocabulary: Vocabulary, options: TransducerOptions
    ) -> None:
        share, dropout = (
            options.use_ctc_loss * options.ctc_loss_weight,
            options.ctc_loss_dropout_rate,
        )
        super().__init__(encoder, vocabulary, HybridOptions(mtlalpha=share, dropout_rate=dropout))
        kind = StatelessPredictor if options.dtype == "stateless" else RecurrentPredictor
        self.predictor = kind(len(vocabulary), options)
        self.joint_network = JointNetwork(encoder.width, len(vocabulary), options)
        self.own_terms = {"loss_transducer": options.transducer_weight}
        self._options = options

    def own_losses(self, batch: SpeechBatch, encoded: Encoded) -> dict[str, Tensor]:
        joint, options = self.joint_network, self._options
        counts = encoded.lengths, batch.token_lengths
        predicted, _ = self.predictor(F.pad(batch.tokens, (1, 0), value=self.vocabulary.blank), [])
        inputs = joint.lin_enc(encoded.frames), joint.lin_dec(predicted)
        scores = lattice_scores(joint, *inputs, batch.tokens, *counts, len(self.vocabulary))
        if options.delay_penalty and self.training:
            scores = with_delay_penalty(scores, encoded.lengths, options.delay_penalty)
        losses = monotonic_losses if options.monotonic_transducer else transducer_losses
        return {"loss_transducer": losses(scores, *counts, options.fastemit_lambda).sum()}

    def search(
        self,
        options: DecodeOptions,
        lms: LanguageModels = LanguageModels(),
        *,
        timed: bool = False,
        ctc_bias: CtcLogProbs | None = None,
    ) -> Search:
        return OneByOne(self.live_search(options, lms))

    def live_search(self, options: DecodeOptions, lms: LanguageModels) -> Callable[[], Decoding]:
        automata = lms.automata(options, self.vocabulary) if options.search == "beam" else []
        parts = self.predictor, self.joint_network, self.vocabulary
        ctc = self.ctc if options.ctc_weight else None
        is_monotonic = self._options.monotonic_transducer
        return Transducer(*parts, options, automata, is_monotonic, ctc).decoding()

    def exportable(self) -> nn.Module:
        if self.ctc is None:
            cause = "only a transducer's CTC branch can be one ONNX file, and this has none"
            raise UserError(cause, cure="Give --format sherpa-onnx.")
        return super().exportable()

    def transducer_parts(self) -> tuple[RecurrentPredictor | StatelessPredictor, JointNetwork]:
        return self.predictor, self.joint_network
