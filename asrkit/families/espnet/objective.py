"""The loss that the class itself computes."""

import importlib
from typing import Any

import torch
from torch import Tensor

from asrkit.data.batch import SpeechBatch
from asrkit.families.task import AsrTask
from asrkit.training.clock import Clock
from asrkit.training.objective import Objective, Term

_USUAL_REPORTS = ("loss_ctc", "loss_att", "acc", "cer_ctc", "cer", "wer")


class InterfaceObjective(Objective):
    """The loss that the model returns, taken as a mean over the batch's utterances."""

    def __init__(self, task: AsrTask) -> None:
        super().__init__(task.model.stored_module, task.stream, task.model.encoder.width)
        self.terms["loss_model"] = Term()
        self._reported = set(_USUAL_REPORTS)

    def counts(self, batch: SpeechBatch) -> dict[str, float]:
        return dict.fromkeys(["loss_model", *self._reported], len(batch))

    def sums(self, batch: SpeechBatch, clock: Clock) -> dict[str, Tensor]:
        loss, reports = self._forward(*self._converted(batch))
        sums = {name: torch.tensor(reports[name]) for name in reports.keys() & self._reported}
        self._reported |= reports.keys() - {"loss"}  # a new name has its count from now on
        return {name: mean * len(batch) for name, mean in (sums | {"loss_model": loss}).items()}

    def _converted(self, batch: SpeechBatch) -> tuple[Tensor, Tensor, Tensor]:
        """As ESPnet1 batches: the longest first, subsampled, and the tokens padded with -1."""
        order = batch.feature_lengths.argsort(descending=True, stable=True)
        step, device = int(getattr(self.model, "subsample", [1])[0]), batch.features.device
        padded = torch.arange(batch.tokens.size(1)) >= batch.token_lengths[:, None]
        tokens, lengths = batch.tokens.masked_fill(padded.to(device), -1), batch.feature_lengths
        return batch.features[order, ::step], -(-lengths[order] // step).to(device), tokens[order]

    def _forward(self, *inputs: Tensor) -> tuple[Tensor, dict[str, float]]:
        """Run the model, and catch what it tells Chainer's reporter."""
        if not hasattr(self.model, "reporter"):
            return self.model(*inputs).mean(), {}
        reporter, told = importlib.import_module("chainer").Reporter(), dict[str, Any]()
        reporter.add_observer("main", self.model.reporter)
        with reporter.scope(told):
            loss = self.model(*inputs).mean()
        return loss, {k.removeprefix("main/"): float(v) for k, v in told.items() if v is not None}
