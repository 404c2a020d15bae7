"""The model's moving average as a teacher, and the method that keeps it."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from asrkit.data.batch import SpeechBatch, TwoViewBatch
from asrkit.errors import UserError
from asrkit.families.interface import AsrModel
from asrkit.models.losses import for_each_row
from asrkit.models.padding import Encoded
from asrkit.objectives.method import Method
from asrkit.objectives.task import AsrTask
from asrkit.search.interface import Hypothesis
from asrkit.search.options import DecodeOptions
from asrkit.training.clock import Clock
from asrkit.training.objective import MAIN, Objective
from asrkit.training.teacher import AverageOptions, Teacher

_USUAL_DECAY = 0.999


class EmaTeacher(Teacher[AsrModel]):
    """The moving average of the student, in eval mode and in at least float32."""

    def encode(self, batch: SpeechBatch) -> Encoded:
        """Encode the teacher's view of the batch, or the student's if there is only that."""
        features, lengths = batch.features, batch.feature_lengths
        if isinstance(batch, TwoViewBatch):
            features, lengths = batch.teacher_features, batch.teacher_lengths
        with self.inference_mode() as dtype:
            return self.model.encoder(features.to(dtype), lengths)

    def ctc_log_probs(self, encoded: Encoded) -> Tensor:
        """Return (batch, frames, vocabulary)."""
        with self.inference_mode():
            return self.model.ctc_log_probs(encoded.frames)

    @property
    def greedy(self) -> DecodeOptions:
        """The quickest search that the model's heads allow."""
        return DecodeOptions(search="greedy" if self.model.has_ctc else "beam", beam_size=1)

    def labels(self, batch: SpeechBatch) -> list[list[int]]:
        """Return each utterance's tokens, by greedy search."""
        with self.inference_mode():
            return self.best_labels(self.model.search(self.greedy)(self.encode(batch)))

    def best_labels(self, found: Sequence[Sequence[Hypothesis]]) -> list[list[int]]:
        """Return the tokens of each n-best list's first, without the special ones."""
        special = self.model.vocabulary.special
        return [
            [t for each in nbest[:1] for t in each.tokens if t not in special] for nbest in found
        ]


class WeightAverage(Method):
    """Keeps the model's EMA as `teacher`, which is validated, saved and can be decoded."""

    Options = AverageOptions  # type: ignore[assignment]

    def __init__(self, objective: Objective, task: AsrTask, options: Any) -> None:
        if not isinstance(options, AverageOptions):
            cause = "its Options must be a subclass of WeightAverage.Options"
            raise UserError(cause, where=type(self).__name__)
        super().__init__(objective, task, options)
        self.teacher = EmaTeacher(task.model)

    def teacher_decay(self, clock: Clock) -> float:
        """Return the share of itself that the teacher keeps in this update."""
        return _USUAL_DECAY if self.options.decay is None else self.options.decay

    def counts(self, batch: SpeechBatch) -> dict[str, float]:
        return super().counts(batch) | ({"ema_decay": len(batch)} if self._logs(batch) else {})

    def sums(self, batch: SpeechBatch, clock: Clock) -> dict[str, Tensor]:
        sums = super().sums(batch, clock)
        if self._logs(batch):
            sums["ema_decay"] = for_each_row(self.teacher_decay(clock), batch)
        return sums

    def _logs(self, batch: SpeechBatch) -> bool:
        return self.training and batch.stream == MAIN

    def ema_teacher(self) -> EmaTeacher:
        return self.teacher

    def networks(self) -> dict[str, nn.Module]:
        return super().networks() | {"teacher": self.teacher.model}

    def before_first_update(self, batch: SpeechBatch) -> None:
        super().before_first_update(batch)
        self.teacher.follow(decay=0)

    def after_update(self, clock: Clock) -> None:
        super().after_update(clock)
        self.teacher.follow(self.teacher_decay(clock))
