"""The hybrid CTC/attention loss (Watanabe et al. 2017)."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from asrkit.config import option
from asrkit.data.batch import SpeechBatch, TextBatch, unpad
from asrkit.data.corpus import SpeechCorpus
from asrkit.errors import UserError
from asrkit.families.hybrid.model import HybridModel
from asrkit.families.interface import Family
from asrkit.models.ctc_loss import ctc_losses
from asrkit.models.initialization import admin_profiling
from asrkit.models.losses import prior_cross_entropy, smoothed_divergence
from asrkit.models.padding import Encoded
from asrkit.models.rnn_decoder import RnnDecoder
from asrkit.objectives.error_rates import ErrorRates
from asrkit.objectives.espnet import InterfaceObjective
from asrkit.objectives.outputs import ForwardPass, Outputs
from asrkit.objectives.task import AsrTask
from asrkit.objectives.unrecorded import UnrecordedTokens
from asrkit.scoring.alignment import count_errors
from asrkit.search.ctc import best_paths
from asrkit.search.options import DecodeOptions
from asrkit.training.clock import Clock
from asrkit.training.objective import Objective, Term

logger = logging.getLogger(__name__)


class HybridObjective(Objective):
    """mtlalpha · CTC + (1 - mtlalpha) · attention. Subclass it to add to that."""

    model: HybridModel

    @dataclass(frozen=True)
    class Options:
        """Loss"""

        lsm_weight: float = option(
            0.0, "Label smoothing weight in the attention loss.", at_least=0, at_most=0.99
        )
        lsm_type: Literal["unigram"] | None = option(
            None,
            "The RNN model's label smoothing, towards the training set's token frequencies. "
            "Without it, that model has none.",
        )
        transformer_length_normalized_loss: bool = option(
            True,
            "Average the attention loss over tokens, not utterances. The RNN model never does.",
        )
        intermediate_ctc_weight: float = option(
            0.0,
            "Weight of the CTC loss at intermediate-ctc-layer. It is taken from the attention "
            "loss's share or, without a decoder, from the last layer's CTC.",
            at_least=0,
            at_most=1,
        )
        freeze_encoder_updates: int = option(
            0, "Keep the encoder frozen for so many updates.", at_least=0
        )
        report_cer: bool = option(False, "Also validate the character error rate, without search.")
        report_wer: bool = option(False, "Also validate the word error rate, without search.")

    def __init__(self, task: AsrTask, options: Options) -> None:
        if not isinstance(task.model, HybridModel):
            raise UserError("it needs a hybrid CTC/attention model", where=type(self).__name__)
        super().__init__(task.model, task.stream, task.model.encoder.width)
        self._has_rnn_loss = isinstance(task.model.decoder, RnnDecoder)
        self._pass = ForwardPass()
        self.options = options
        self.vocabulary = task.vocabulary
        self._rates = ErrorRates(task.vocabulary, options.report_cer, options.report_wer)
        self.ctc_weight = ctc_share = task.model.ctc_share
        if self.model.ctc:
            self.terms["loss_ctc"] = Term(ctc_share)
        if self.model.decoder:
            self.terms["loss_att"] = Term(1 - ctc_share)
            self._add_smoothing(task)
        self.terms |= {name: Term(weight) for name, weight in self.model.own_terms.items()}
        if options.intermediate_ctc_weight:
            self._add_intermediate_ctc(options.intermediate_ctc_weight)
        self._without_unrecorded = UnrecordedTokens(task) if task.recorded else None

    def _add_intermediate_ctc(self, weight: float) -> None:
        if not self.model.has_intermediate_ctc:
            cause = "intermediate-ctc-weight needs intermediate-ctc-layer, and mtlalpha above 0"
            raise UserError(cause)
        giver = "loss_att" if self.model.decoder else "loss_ctc"
        if (left := self.terms[giver].weight - weight) < -1e-9:
            raise UserError("mtlalpha and intermediate-ctc-weight add up to more than 1")
        self.terms |= {giver: Term(left), "loss_ctc_intermediate": Term(weight)}

    def _add_smoothing(self, task: AsrTask) -> None:
        """A Transformer's is part of its attention loss. The RNN model's is a term of its own."""
        options, is_rnn = self.options, self._has_rnn_loss
        self._even_smoothing = 0.0 if is_rnn else options.lsm_weight
        if options.lsm_type and not is_rnn:
            raise UserError("lsm-type is an option of the rnn model", cure="Give lsm-weight alone.")
        if options.lsm_type and options.lsm_weight:
            share = self.terms["loss_att"].weight
            self.terms["loss_att"] = Term(share * (1 - options.lsm_weight))
            self.terms["loss_unigram"] = Term(share * options.lsm_weight)
            self.unigram = _token_frequencies(task)
        elif is_rnn and options.lsm_weight:
            logger.warning("as in ESPnet1, the rnn model uses lsm-weight only with lsm-type")

    def counts(self, batch: SpeechBatch) -> dict[str, float]:
        utterances, tokens = len(batch), int(batch.token_lengths.sum())
        counts = {} if self.training else self._rates.counts(batch)
        if self.model.ctc:
            counts |= {"loss_ctc": int(self._fits_ctc(batch).sum()), "ctc_too_short": utterances}
            if not self.training:
                counts |= {"cer_ctc": tokens, "ctc_empty": utterances, "acc": tokens}
        if self.model.decoder:
            counts |= {"acc": tokens + utterances, "loss_att": self.attention_count(batch)}
        if self.model.own_terms:
            counts |= dict.fromkeys(self.model.own_terms, utterances)
            counts |= {} if self.training else {"acc": tokens}
        if "loss_ctc_intermediate" in self.terms:
            counts["loss_ctc_intermediate"] = counts["loss_ctc"]
        if "loss_unigram" in self.terms:
            counts["loss_unigram"] = utterances
        return counts

    def sums(self, batch: SpeechBatch, clock: Clock) -> dict[str, Tensor]:
        return self.supervised_sums(batch, self.encode(batch))

    def weights(self, counts: Mapping[str, float], clock: Clock) -> dict[str, float]:
        weights = super().weights(counts, clock)
        if self._has_rnn_loss and counts.get("loss_att"):
            # ESPnet1 takes the mean over tokens and ends, times the mean length without the end.
            weights["loss_att"] *= 1 - counts["loss_att"] / counts["acc"]
        return weights

    def attention_count(self, batch: TextBatch) -> int:
        """The utterances, or their tokens with an end token for each."""
        per_token = self.options.transformer_length_normalized_loss and not self._has_rnn_loss
        return len(batch) + (int(batch.token_lengths.sum()) if per_token else 0)

    def encode(self, batch: SpeechBatch) -> Encoded:
        """Return the frames of `outputs`. Each further call in a pass runs the encoder anew."""
        return self._pass.encode(self.model, batch)

    def outputs(self, batch: SpeechBatch) -> Outputs:
        """Return the encoder's and CTC's outputs, which are computed once in a forward pass."""
        return self._pass.outputs(self.model, batch)

    def forward_pass(self) -> AbstractContextManager[None]:
        """The scope in which `outputs` are shared. The updater opens it around `sums`."""
        return self._pass.open()

    def supervised_sums(self, batch: SpeechBatch, encoded: Encoded) -> dict[str, Tensor]:
        outputs = self._pass.around(self.model, encoded)
        sums = self.ctc_sums(batch, encoded, outputs.ctc_log_probs) if self.model.ctc else {}
        return sums | self._attention_sums(batch, encoded) | self._own_sums(batch, encoded)

    def resting(self, clock: Clock) -> Iterable[nn.Parameter]:
        is_early = clock.updates < self.options.freeze_encoder_updates
        return self.model.encoder.parameters() if is_early else ()

    def before_first_update(self, batch: SpeechBatch) -> None:
        self.model.adapt_to(batch)
        if self.model.uses_admin:
            self._profile_for_admin(batch)

    def symptoms(self, validation: Mapping[str, float]) -> list[str]:
        if validation.get("ctc_empty", 0) < 1:
            return []
        advice = "Try a lower learning rate, lighter augmentation or --overfit-batch"
        return [f"CTC still emits only blanks on the whole validation set. {advice}."]

    def _profile_for_admin(self, batch: SpeechBatch) -> None:
        lengths = self.model.encoder.output_lengths(batch.feature_lengths)
        with admin_profiling(
            self.model.encoder, torch.arange(int(lengths.max())) < lengths[:, None]
        ):
            encoded = self.encode(batch)
        if self.model.decoder:
            _, targets = batch.inputs_and_targets(self.vocabulary.start, self.vocabulary.end)
            with admin_profiling(self.model.decoder, targets >= 0):
                self._attention_sums(batch, encoded)

    def _fits_ctc(self, batch: SpeechBatch) -> Tensor:
        """Augmentation can shorten an utterance until CTC cannot spell it."""
        frames = self.model.encoder.output_lengths(batch.feature_lengths)
        return frames >= batch.path_lengths.clamp(min=1)

    def ctc_sums(
        self, batch: SpeechBatch, encoded: Encoded, log_probs: Tensor
    ) -> dict[str, Tensor]:
        fits = self._fits_ctc(batch)
        sums = {"ctc_too_short": (~fits).sum()}
        if fits.any():
            inner = encoded.inner if "loss_ctc_intermediate" in self.terms else ()
            layers = [log_probs, *map(self.model.ctc_log_probs, inner)]
            if self._without_unrecorded and self.training:
                layers = [self._without_unrecorded(layer, batch.ids) for layer in layers]
            losses = self._ctc_losses(layers, batch, encoded.lengths, fits)
            sums["loss_ctc"] = losses[0]
            if inner:
                sums["loss_ctc_intermediate"] = losses[1:].mean()
        if not self.training:
            paths = best_paths(log_probs, encoded.lengths, self.vocabulary.blank)
            errors = torch.tensor(sum(map(count_errors, batch.transcripts(), paths)))
            sums |= {"cer_ctc": errors, "ctc_empty": torch.tensor(paths.count([]))}
            if self.model.decoder is None:
                sums |= {"acc": batch.token_lengths.sum() - errors} | self._rates.sums(batch, paths)
        return sums

    def _ctc_losses(
        self, layers: list[Tensor], batch: SpeechBatch, lengths: Tensor, fits: Tensor
    ) -> Tensor:
        """Each layer's sum, from one call, since every call waits for a GPU."""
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

    def _own_sums(self, batch: SpeechBatch, encoded: Encoded) -> dict[str, Tensor]:
        """Of a model with another head, whose greedy search then gives the accuracy."""
        sums = self.model.own_losses(batch, encoded)
        if sums and not self.training:
            found = self.model.search(DecodeOptions(search="greedy"))(encoded)
            best = [nbest[0].tokens if nbest else [] for nbest in found]
            errors = sum(map(count_errors, batch.transcripts(), best))
            sums |= {"acc": batch.token_lengths.sum() - errors} | self._rates.sums(batch, best)
        return sums

    def _attention_sums(self, batch: SpeechBatch, encoded: Encoded) -> dict[str, Tensor]:
        if (decoder := self.model.decoder) is None:
            return {}
        inputs, targets = batch.inputs_and_targets(self.vocabulary.start, self.vocabulary.end)
        logits = decoder.teacher_forced(inputs, batch.token_lengths + 1, encoded)
        guesses = logits.argmax(dim=-1)
        sums = {
            "loss_att": smoothed_divergence(logits, targets, self._even_smoothing),
            "acc": (guesses == targets).sum(),
        }
        if "loss_unigram" in self.terms:
            sums["loss_unigram"] = prior_cross_entropy(logits, targets, self.unigram)
        if not self.training:
            sums |= self._rates.sums(batch, unpad(guesses, batch.token_lengths))
        return sums


def _token_frequencies(task: AsrTask) -> Tensor:
    """Of the training transcripts and their ends. An unseen token counts once, the blank never."""
    assert isinstance(task.stream.corpus, SpeechCorpus)
    vocabulary, utterances = task.vocabulary, task.stream.corpus.utterances
    seen = Counter(token for u in utterances for token in (*u.token_ids, vocabulary.end))
    counts = torch.tensor([max(seen[token], 1) for token in range(len(vocabulary))]).double()
    counts[vocabulary.blank] = 0
    return counts / counts.sum()


def supervised_class(family: Family) -> type[Objective]:
    """The objective that trains a family's models unless the user names another."""
    return InterfaceObjective if family.is_self_contained else HybridObjective
