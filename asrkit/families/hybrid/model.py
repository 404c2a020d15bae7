"""The hybrid recogniser: an encoder with a CTC head, an attention decoder, or both."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import MappingProxyType

from torch import Tensor, nn

from asrkit.config import option
from asrkit.data.batch import SpeechBatch
from asrkit.errors import UserError
from asrkit.families.interface import Alignments, AsrModel, SamplerName
from asrkit.formats.vocabulary import Vocabulary
from asrkit.models.ctc import CtcHead
from asrkit.models.encoders.interface import Encoder, Posteriors
from asrkit.models.layers import DropoutOptions
from asrkit.models.padding import Encoded
from asrkit.search.ctc import CtcLogProbs
from asrkit.search.fusion import LanguageModels
from asrkit.search.interface import Decoding, Search
from asrkit.search.joint import Branches
from asrkit.search.options import DecodeOptions
from asrkit.search.sampling import CtcNbest, CtcSampler, DecoderSampler, Sampler
from asrkit.search.scorers import Decoder, DecoderScorer


@dataclass(frozen=True)
class HybridOptions(DropoutOptions):
    """CTC and attention"""

    mtlalpha: float = option(
        0.5,
        "CTC's share of the loss; the attention decoder has the rest. A branch with no share is "
        "not built.",
        at_least=0,
        at_most=1,
    )


@dataclass(frozen=True)
class IntermediateCtcOptions:
    """Intermediate CTC (Lee and Watanabe 2021)"""

    intermediate_ctc_layer: str = option(
        "", "The encoder layers, counted from 1, that the CTC head also reads, as in 6,12."
    )
    self_conditioning: bool = option(
        False, "Self-conditioned CTC: feed those layers' CTC posteriors to the layers after them."
    )

    def __post_init__(self) -> None:
        if not re.fullmatch(r"(\d{1,4}( *, *\d{1,4})*)?", given := self.intermediate_ctc_layer):
            raise UserError(f"intermediate-ctc-layer takes numbers such as 6,12, not '{given}'")
        if self.self_conditioning and not self.layers:
            raise UserError("self-conditioning needs intermediate-ctc-layer")

    @property
    def layers(self) -> set[int]:
        return set(map(int, re.findall(r"\d+", self.intermediate_ctc_layer)))


class HybridModel(AsrModel):
    has_intermediate_ctc = False
    uses_admin = False  # its residual weights are then set by a pass over the first batch
    own_terms: Mapping[str, float] = MappingProxyType({})  # the weights of a subclass's own losses

    def __init__(
        self,
        encoder: Encoder,
        vocabulary: Vocabulary,
        options: HybridOptions,
        new_decoder: Callable[[], Decoder] | None = None,
    ) -> None:
        super().__init__(encoder, vocabulary)
        self.ctc_share = options.mtlalpha
        self.has_ctc = self.ctc_share > 0
        size = len(vocabulary)
        self.ctc = CtcHead(encoder.width, size, options.dropout_rate) if self.has_ctc else None
        self.decoder = new_decoder() if new_decoder and self.ctc_share < 1 else None

    def add_intermediate_ctc(self, options: IntermediateCtcOptions) -> None:
        if self.ctc and options.layers:
            posteriors = Posteriors(self.ctc.posteriors, len(self.vocabulary))
            self.encoder.tap(options.layers, posteriors if options.self_conditioning else None)
            self.has_intermediate_ctc = True
        elif options.self_conditioning:
            raise UserError("self-conditioning needs CTC", cure="Raise mtlalpha above 0.")

    def adapt_to(self, batch: SpeechBatch) -> None:
        """Take from the first batch of training whatever the options left open."""

    def own_losses(self, batch: SpeechBatch, encoded: Encoded) -> dict[str, Tensor]:
        """Those of `own_terms`, each summed over the utterances."""
        return {}

    def search(
        self,
        options: DecodeOptions,
        lms: LanguageModels = LanguageModels(),
        *,
        timed: bool = False,
        ctc_bias: CtcLogProbs | None = None,
    ) -> Search:
        def ctc(frames: Tensor) -> Tensor:
            log_probs = self.ctc_log_probs(frames)
            return ctc_bias(log_probs) if ctc_bias else log_probs

        attention = DecoderScorer(self.decoder) if self.decoder else None
        branches = Branches(ctc if self.ctc else None, attention, self.vocabulary)
        return branches.search(options, lms, timed)

    def live_search(self, options: DecodeOptions, lms: LanguageModels) -> Callable[[], Decoding]:
        return Branches(self.ctc, None, self.vocabulary).live_search(options, lms)

    def ctc_log_probs(self, frames: Tensor) -> Tensor:
        return self.ctc(frames) if self.ctc else super().ctc_log_probs(frames)

    def sampler(self, name: SamplerName) -> Sampler:
        if self.ctc and name == "nbest":
            return CtcNbest(self.ctc, self.vocabulary)
        if self.ctc and name != "attention":
            return CtcSampler(self.ctc, self.vocabulary.blank)
        if self.decoder and name in ("auto", "attention"):
            return DecoderSampler(self.decoder, self.vocabulary.start, self.vocabulary.end)
        raise UserError(f"cycle-sampler is {name}, and at this mtlalpha the model has none")

    def exportable(self) -> nn.Module:
        if self.ctc is None:
            cure = "Train with mtlalpha above 0."
            raise UserError("this model has no CTC head to export", cure=cure)
        return _CtcNetwork(self.encoder, self.ctc)

    def alignments(self, utterance: SpeechBatch) -> Alignments:
        frames, padding = self.encoder(utterance.features, utterance.feature_lengths)
        attention = None
        if self.decoder:
            inputs, _ = utterance.inputs_and_targets(self.vocabulary.start, self.vocabulary.end)
            attention = self.decoder.source_attention(inputs, frames, padding.keys)[:, 0]
        return Alignments(attention, self.ctc(frames)[0].exp() if self.ctc else None)


class _CtcNetwork(nn.Module):
    def __init__(self, encoder: Encoder, ctc: CtcHead) -> None:
        super().__init__()
        self.encoder, self.ctc = encoder, ctc

    def forward(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        encoded = self.encoder(features, lengths)
        return self.ctc(encoded.frames), encoded.lengths
