"""Momentum pseudo-labelling (Higuchi et al. 2021)."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from asrkit.config import option
from asrkit.config.limits import MAX_BEAM
from asrkit.data.batch import SpeechBatch, TwoViewBatch, pad_tokens
from asrkit.models.ctc import ctc_losses
from asrkit.models.padding import Encoded
from asrkit.objectives.label_balance import LabelBalance
from asrkit.objectives.self_training import SelfTraining
from asrkit.objectives.task import AsrTask, speech_of
from asrkit.search.fusion import LanguageModels
from asrkit.search.interface import Hypothesis
from asrkit.search.options import DecodeOptions
from asrkit.training.clock import Clock
from asrkit.training.frozen import Frozen
from asrkit.training.objective import MAIN, Objective, Term
from asrkit.weights.trained import load_lm

_PSEUDO_TERMS = {
    name: f"{name}_pseudo"
    for name in ("loss_ctc", "loss_att", "loss_ctc_intermediate", "loss_transducer")
}


class PseudoLabel(SelfTraining):
    """The teacher transcribes clean speech, and the student learns that from augmented speech."""

    teacher_view = "clean"
    needs_trained_model = True

    @dataclass(frozen=True)
    class Options(SelfTraining.Options):
        """Pseudo-labels: pseudo_label. The teacher's decay is 0.999 if not given"""

        pseudo_label_weight: float = option(
            1.0, "Weight of the loss on pseudo-labels, beside the labelled data's.", at_least=0
        )
        pseudo_label_confidence: float = option(
            0.0,
            "Keep a pseudo-label only if it has this probability a token, by the teacher's CTC "
            "or, without one, by its decoder.",
            at_least=0,
            at_most=1,
        )
        pseudo_label_balance: float = option(
            0.0,
            "How fast a bias on the teacher's CTC steers its labels to the token frequencies of "
            "the labelled data, such as 0.02. 0 is off.",
            at_least=0,
        )
        pseudo_label_lm: Path | None = option(
            None, "A language model, to make pseudo-labels by beam search and not greedily."
        )
        pseudo_label_lm_weight: float = option(
            0.5, "lm-weight of the search with pseudo-label-lm.", at_least=0
        )
        pseudo_label_penalty: float = option(
            1.0, "penalty of the search with pseudo-label-lm. It offsets the LM's deletions."
        )
        pseudo_label_beam_size: int = option(
            4, "beam-size of the search with pseudo-label-lm.", at_least=1, at_most=MAX_BEAM
        )
        pseudo_label_ctc_weight: float = option(
            1.0,
            "ctc-weight of the search with pseudo-label-lm, for a model with a decoder.",
            at_least=0,
            at_most=1,
        )

    options: Options

    def __init__(self, objective: Objective, task: AsrTask, options: Options) -> None:
        super().__init__(objective, task, options, options.pseudo_label_weight)
        for labelled, pseudo in _PSEUDO_TERMS.items():
            if labelled in self.terms:
                self.terms[pseudo] = Term(options.pseudo_label_weight * self.terms[labelled].weight)
        self.balance = _balance_for(task, options.pseudo_label_balance)
        lms = LanguageModels()
        if options.pseudo_label_lm:
            self.lm = Frozen(load_lm(options.pseudo_label_lm, task.vocabulary))
            lms = LanguageModels(self.lm.model)
        self._decoding = self._decoding_with_lm() if any(lms) else self.teacher.greedy
        self._search = self.teacher.model.search(self._decoding, lms, ctc_bias=self.balance)

    def _decoding_with_lm(self) -> DecodeOptions:
        options, has_ctc, has_both = self.options, self.model.has_ctc, len(self.model.heads) > 1
        return DecodeOptions(
            beam_size=options.pseudo_label_beam_size,
            ctc_weight=options.pseudo_label_ctc_weight if has_both else float(has_ctc),
            lm_weight=options.pseudo_label_lm_weight,
            penalty=options.pseudo_label_penalty,
        )

    def teacher_log_probs(self, taught: Encoded) -> Tensor:
        """Return the teacher's CTC scores with the balance's bias: (batch, frames, vocabulary)."""
        log_probs = self.teacher.ctc_log_probs(taught)
        return self.balance(log_probs) if self.balance else log_probs

    def after_update(self, clock: Clock) -> None:
        super().after_update(clock)
        if self.balance:
            self.balance.adjust()

    def own_counts(self, batch: SpeechBatch) -> dict[str, float]:
        utterances = {"utterances": len(batch)} if batch.stream == MAIN else {}
        return super().own_counts(batch) | utterances

    def weights(self, counts: Mapping[str, float], clock: Clock) -> dict[str, float]:
        weights = super().weights(counts, clock)
        if "loss_att" in self.terms:
            # A label's length is not known beforehand, so its attention loss is for each
            # utterance. Where the labelled loss is for each token, this puts both on one scale.
            weights["loss_att_pseudo"] *= counts["utterances"] / counts["loss_att"]
        return weights

    def unlabeled_counts(self, batch: TwoViewBatch) -> dict[str, float]:
        terms = [name for name in _PSEUDO_TERMS.values() if name in self.terms]
        return dict.fromkeys([*terms, "labels_kept"], len(batch))

    def unlabeled_sums(
        self, batch: TwoViewBatch, clock: Clock
    ) -> tuple[dict[str, Tensor], list[list[int]]]:
        taught = self.teacher.encode(batch)
        with self.teacher.inference_mode():
            found = self._search(taught)
        labels = self.teacher.best_labels(found)
        if self.balance:
            self.balance.observe(labels, int(batch.teacher_lengths.sum()))
        kept = self._rows_to_keep(labels, found, taught)
        learnt = {}
        if kept:
            labelled = batch.relabelled(kept, [labels[row] for row in kept])
            learnt = self.supervised.supervised_sums(labelled, self.supervised.encode(labelled))
        nothing = taught.frames.new_zeros(())
        sums = {
            new: learnt.get(old, nothing) for old, new in _PSEUDO_TERMS.items() if new in self.terms
        }
        return sums | {"labels_kept": torch.tensor(len(kept))}, labels

    def _rows_to_keep(
        self, labels: list[list[int]], found: list[list[Hypothesis]], taught: Encoded
    ) -> list[int]:
        """Empty labels are never learnt, since they lead to a model that says nothing."""
        rows = [row for row, label in enumerate(labels) if label]
        if not (rows and (least := self.options.pseudo_label_confidence)):
            return rows
        if not self.model.has_ctc:
            return [r for r in rows if found[r][0].confidence(self._decoding.penalty) >= least]
        confidences = self._ctc_confidences(labels, taught)
        return [row for row in rows if confidences[row] >= least]

    def _ctc_confidences(self, labels: list[list[int]], taught: Encoded) -> list[float]:
        log_probs, (tokens, counts) = self.teacher_log_probs(taught), pad_tokens(labels)
        targets, blank = tokens.to(log_probs.device), self.task.vocabulary.blank
        losses = ctc_losses(log_probs, targets, taught.lengths, counts, blank)
        return (-losses.cpu() / counts.clamp(min=1)).exp().tolist()


def _balance_for(task: AsrTask, rate: float) -> LabelBalance | None:
    if not (rate and task.model.has_ctc) or task.model.transducer:
        return None
    labelled = speech_of(task.stream).utterances
    transcripts = [utterance.token_ids for utterance in labelled]
    frames = sum(utterance.frames for utterance in labelled)
    return LabelBalance(len(task.vocabulary), transcripts, frames, rate)
