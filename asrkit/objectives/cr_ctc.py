"""Consistency-regularised CTC (CR-CTC, Yao et al. 2024)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from torch import Tensor

from asrkit.config import option
from asrkit.data.batch import SpeechBatch, TwiceAugmentedBatch
from asrkit.data.corpus import SpeechCorpus
from asrkit.data.stream import BatchStream
from asrkit.errors import UserError
from asrkit.families.hybrid.objective import HybridObjective
from asrkit.families.task import AsrTask
from asrkit.models.padding import Encoded
from asrkit.training.clock import Clock
from asrkit.training.objective import Term


class ConsistencyRegularizedCtc(HybridObjective):
    """The hybrid loss on two augmented views of each utterance, which also teach each other.

    In every frame, a view's CTC posteriors are drawn towards the other's by their KL divergence.
    """

    @dataclass(frozen=True)
    class Options(HybridObjective.Options):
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

    def __init__(self, task: AsrTask, options: Options) -> None:
        if not task.model.has_ctc:
            raise UserError("cr_ctc needs CTC", cure="Raise mtlalpha above 0.")
        super().__init__(replace(task, stream=_augmented_twice(task.stream)), options)
        self.terms["loss_cr"] = Term(options.cr_ctc_weight * self.model.ctc_share)

    def weights(self, counts: Mapping[str, float], clock: Clock) -> dict[str, float]:
        weights = super().weights(counts, clock)
        if clock.updates < (warmup := self.options.cr_ctc_warmup_updates):
            weights["loss_cr"] *= clock.updates / warmup
        return weights

    def counts(self, batch: SpeechBatch) -> dict[str, float]:
        counts = super().counts(batch)
        if isinstance(batch, TwiceAugmentedBatch):
            counts["loss_cr"] = len(batch)
        return counts

    def ctc_sums(
        self, batch: SpeechBatch, encoded: Encoded, log_probs: Tensor
    ) -> dict[str, Tensor]:
        sums = super().ctc_sums(batch, encoded, log_probs)
        if isinstance(batch, TwiceAugmentedBatch):
            target = batch.of_other_view(log_probs.detach())
            divergences = (target.exp() * (target - log_probs)).sum(dim=-1)
            sums["loss_cr"] = divergences.masked_fill(~encoded.padding.valid, 0).sum()
        return sums


def _augmented_twice(stream: BatchStream) -> BatchStream:
    assert isinstance(stream.corpus, SpeechCorpus)
    corpus = replace(stream.corpus, augments_twice=True)
    return BatchStream(corpus, stream.plan, stream.options, stream.share, stream.name)
