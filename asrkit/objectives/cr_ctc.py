"""Consistency-regularised CTC (CR-CTC, Yao et al. 2024)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from torch import Tensor

from asrkit.config import option
from asrkit.data.batch import SpeechBatch, TwiceAugmentedBatch
from asrkit.data.stream import BatchStream
from asrkit.errors import UserError
from asrkit.objectives.method import Method
from asrkit.objectives.task import AsrTask, speech_of
from asrkit.training.clock import Clock
from asrkit.training.objective import MAIN, Objective, Term


class ConsistencyRegularizedCtc(Method):
    """The loss on two augmented views of each utterance, which also teach each other.

    In every frame, a view's CTC posteriors are drawn towards the other's by their KL divergence.
    """

    @dataclass(frozen=True)
    class Options(Method.Options):
        """Consistency-regularised CTC: cr_ctc"""

        cr_ctc_weight: float = option(
            0.2,
            "Weight of the KL divergence between two views' CTC posteriors, relative to the CTC "
            "loss.",
            at_least=0,
        )
        cr_ctc_warmup_updates: int = option(
            0, "The updates over which cr-ctc-weight rises from 0.", at_least=0
        )

    options: Options

    def __init__(self, objective: Objective, task: AsrTask, options: Options) -> None:
        if not task.model.has_ctc:
            raise UserError("cr_ctc needs CTC", cure="Raise mtlalpha above 0.")
        super().__init__(objective, task, options)
        self.streams[MAIN] = augmented_twice(self.streams[MAIN])
        self.terms["loss_cr"] = Term(options.cr_ctc_weight * self.supervised.ctc_weight)

    def weights(self, counts: Mapping[str, float], clock: Clock) -> dict[str, float]:
        weights = super().weights(counts, clock)
        if clock.updates < (warmup := self.options.cr_ctc_warmup_updates):
            weights["loss_cr"] *= clock.updates / warmup
        return weights

    def own_counts(self, batch: SpeechBatch) -> dict[str, float]:
        return {"loss_cr": len(batch)} if isinstance(batch, TwiceAugmentedBatch) else {}

    def own_sums(self, batch: SpeechBatch, clock: Clock) -> dict[str, Tensor]:
        if not isinstance(batch, TwiceAugmentedBatch):
            return {}
        outputs = self.outputs(batch)
        target = batch.of_other_view(outputs.ctc_log_probs.detach())
        divergences = (target.exp() * (target - outputs.ctc_log_probs)).sum(dim=-1)
        return {"loss_cr": divergences.masked_fill(~outputs.encoded.padding.valid, 0).sum()}


def augmented_twice(stream: BatchStream) -> BatchStream:
    """Return the stream with two views of each utterance."""
    return replace(stream, corpus=replace(speech_of(stream), augments_twice=True))
