"""The CTC head (Graves et al. 2006), which may also read the encoder's inner layers."""

import re
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from asrkit.config import option
from asrkit.data.batch import SpeechBatch, TextBatch
from asrkit.errors import UserError
from asrkit.families.heads.interface import Head, LossSetup, Measured, Outputs, token_errors
from asrkit.models.ctc import CtcLayer, ctc_losses
from asrkit.models.encoders.interface import Encoder, Posteriors
from asrkit.models.padding import Encoded
from asrkit.search.ctc import best_paths

INTERMEDIATE_LOSS = "loss_ctc_intermediate"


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


@dataclass(eq=False)
class CtcHead(Head):
    layer: CtcLayer
    encoder: Encoder
    reads_inner_layers: bool = False

    @property
    def networks(self) -> dict[str, nn.Module]:
        return {"ctc": self.layer}

    def read_inner_layers(self, options: IntermediateCtcOptions) -> None:
        posteriors = Posteriors(self.layer.posteriors, len(self.vocabulary))
        self.encoder.tap(options.layers, posteriors if options.self_conditioning else None)
        self.reads_inner_layers = True

    def terms(self, setup: LossSetup) -> dict[str, float]:
        inner = setup.options.intermediate_ctc_weight if self.reads_inner_layers else 0
        return {"loss_ctc": self.weight} | ({INTERMEDIATE_LOSS: inner} if inner else {})

    def counts(self, batch: SpeechBatch, setup: LossSetup) -> dict[str, float]:
        counts: dict[str, float] = dict.fromkeys(self.terms(setup), int(self._fits(batch).sum()))
        counts["ctc_too_short"] = len(batch)
        if not setup.training:
            tokens = int(batch.token_lengths.sum())
            counts |= {"cer_ctc": tokens, "ctc_empty": len(batch), "acc": tokens}
        return counts

    def sums(self, batch: SpeechBatch, outputs: Outputs, setup: LossSetup) -> Measured:
        encoded, log_probs, fits = outputs.encoded, outputs.ctc_log_probs, self._fits(batch)
        sums = {"ctc_too_short": (~fits).sum()}
        if fits.any():
            inner = encoded.inner if INTERMEDIATE_LOSS in self.terms(setup) else ()
            layers = [log_probs, *map(self.layer, inner)]
            if setup.restrict_ctc and setup.training:
                layers = [setup.restrict_ctc(layer, batch.ids) for layer in layers]
            losses = self._losses(layers, batch, encoded.lengths, fits)
            sums["loss_ctc"] = losses[0]
            if inner:
                sums[INTERMEDIATE_LOSS] = losses[1:].mean()
        if setup.training:
            return Measured(sums)
        paths = best_paths(log_probs, encoded.lengths, self.vocabulary.blank)
        errors = token_errors(batch, paths)
        sums |= {"cer_ctc": errors, "ctc_empty": torch.tensor(paths.count([]))}
        return Measured(sums | {"acc": batch.token_lengths.sum() - errors}, paths)

    def log_probs(self, text: TextBatch, encoded: Encoded) -> Tensor:
        lengths = encoded.lengths, text.token_lengths
        return -ctc_losses(self.layer(encoded.frames), text.tokens, *lengths, self.vocabulary.blank)

    def _fits(self, batch: SpeechBatch) -> Tensor:
        """Tell which utterances have frames enough for their tokens, after augmentation."""
        return self.encoder.output_lengths(batch.feature_lengths) >= batch.path_lengths.clamp(min=1)

    def _losses(
        self, layers: list[Tensor], batch: SpeechBatch, lengths: Tensor, fits: Tensor
    ) -> Tensor:
        """Return each layer's sum, from one call, since every call waits for a GPU."""
        tokens, count = batch.tokens, len(layers)
        if not fits.all():
            rows = fits.nonzero()[:, 0].to(tokens.device, non_blocking=True)
            layers, tokens = [log_probs[rows] for log_probs in layers], tokens[rows]
        losses = ctc_losses(
            torch.cat(layers) if count > 1 else layers[0],
            tokens.repeat(count, 1),
            lengths[fits].repeat(count),
            batch.token_lengths[fits].repeat(count),
            self.vocabulary.blank,
        )
        return losses.view(count, -1).sum(dim=1)
