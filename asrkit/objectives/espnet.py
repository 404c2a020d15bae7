"""The loss that the class itself computes."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from asrkit.compat.reporter import reports_of
from asrkit.data.batch import SpeechBatch
from asrkit.errors import UserError, some
from asrkit.objectives.task import AsrTask
from asrkit.training.clock import Clock
from asrkit.training.objective import Objective, Term

_USUAL_REPORTS = ("loss_ctc", "loss_att", "acc", "cer_ctc", "cer", "wer")


class InterfaceObjective(Objective):
    """The loss that the model returns, taken as a mean over the batch's utterances."""

    needs_trial_validation = True

    def __init__(self, task: AsrTask) -> None:
        super().__init__(task.model.stored_module, task.stream, task.model.encoder.width)
        self.terms["loss_model"] = Term()
        self._reported = set(_USUAL_REPORTS)

    def counts(self, batch: SpeechBatch) -> dict[str, float]:
        return dict.fromkeys(["loss_model", *self._reported], len(batch))

    def sums(self, batch: SpeechBatch, clock: Clock) -> dict[str, Tensor]:
        inputs = batch.as_espnet_tensors(getattr(self.model, "subsample", [1])[0])[:3]
        with reports_of({"": self.model}) as told:
            found = self.model(*inputs) if self.training else self._validation_loss(inputs)
        means = {name: torch.tensor(float(told[name])) for name in told.keys() & self._reported}
        means["loss_model"] = (found[0] if isinstance(found, tuple) else found).mean()
        self._reported |= told.keys() - {"loss"}  # a new name has its count from now on
        return {name: mean * len(batch) for name, mean in means.items()}

    def _validation_loss(self, inputs: Sequence[Tensor]) -> Any:
        """A `forward` that needs more gets the batch again for each further one, and then None."""
        if own := getattr(self.model, "validation_loss", None):
            return own(*inputs)
        parameters = inspect.signature(self.model.forward).parameters.values()
        needed = [p.name for p in parameters if p.default is p.empty and p.kind < p.VAR_POSITIONAL]
        if len(needed) <= len(inputs):
            return self.model(*inputs)
        batches, others = divmod(len(needed), len(inputs))
        try:
            return self.model(*[*inputs] * batches, *[None] * others)
        except (AttributeError, IndexError, TypeError, ValueError) as error:
            cause = f"validation cannot make up its {some(needed[len(inputs) :])} ({error})"
            cure = "Add a method validation_loss that takes xs_pad, ilens and ys_pad."
            raise UserError(cause, where=type(self.model).__name__, cure=cure) from None
