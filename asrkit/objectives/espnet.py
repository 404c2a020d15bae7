"""The loss that the class itself computes."""

import importlib
import inspect
from typing import Any

import torch
from torch import Tensor

from asrkit.data.batch import SpeechBatch
from asrkit.errors import UserError
from asrkit.objectives.task import AsrTask
from asrkit.training.clock import Clock
from asrkit.training.objective import Objective, Term

_USUAL_REPORTS = ("loss_ctc", "loss_att", "acc", "cer_ctc", "cer", "wer")


class InterfaceObjective(Objective):
    """The loss that the model returns, taken as a mean over the batch's utterances."""

    def __init__(self, task: AsrTask) -> None:
        super().__init__(task.model.stored_module, task.stream, task.model.encoder.width)
        self.terms["loss_model"] = Term()
        self._reported = set(_USUAL_REPORTS)
        try:
            inspect.signature(getattr(self.model, "validation_loss", self.model.forward)).bind(
                "xs_pad", "ilens", "ys_pad"
            )
        except TypeError as error:
            cause = f"validation cannot call it with xs_pad, ilens and ys_pad ({error})"
            cure = "Give the others defaults, or add a method validation_loss that takes these."
            raise UserError(cause, where=type(self.model).__name__, cure=cure) from None

    def counts(self, batch: SpeechBatch) -> dict[str, float]:
        return dict.fromkeys(["loss_model", *self._reported], len(batch))

    def sums(self, batch: SpeechBatch, clock: Clock) -> dict[str, Tensor]:
        inputs = batch.as_espnet_tensors(getattr(self.model, "subsample", [1])[0])
        loss, reports = self._forward(*inputs)
        sums = {name: torch.tensor(reports[name]) for name in reports.keys() & self._reported}
        self._reported |= reports.keys() - {"loss"}  # a new name has its count from now on
        return {name: mean * len(batch) for name, mean in (sums | {"loss_model": loss}).items()}

    def _loss(self, *inputs: Tensor) -> Tensor:
        """Return the model's loss: the first if it gives several, or else its `validation_loss`."""
        own = None if self.training else getattr(self.model, "validation_loss", None)
        loss = (own or self.model)(*inputs)
        return (loss[0] if isinstance(loss, tuple) else loss).mean()

    def _forward(self, *inputs: Tensor) -> tuple[Tensor, dict[str, float]]:
        """Run the model, and catch what it tells Chainer's reporter."""
        if not hasattr(self.model, "reporter"):
            return self._loss(*inputs), {}
        reporter, told = importlib.import_module("chainer").Reporter(), dict[str, Any]()
        reporter.add_observer("main", self.model.reporter)
        with reporter.scope(told):
            loss = self._loss(*inputs)
        return loss, {k.removeprefix("main/"): float(v) for k, v in told.items() if v is not None}
