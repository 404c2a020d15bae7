"""The method that keeps a moving average of the model, on which those with a teacher build."""

from typing import Any

from torch import Tensor, nn

from asrkit.data.batch import SpeechBatch
from asrkit.models.losses import for_each_row
from asrkit.objectives.method import Method
from asrkit.objectives.task import AsrTask
from asrkit.objectives.teachers import EmaTeacher
from asrkit.training.clock import Clock
from asrkit.training.objective import MAIN, Objective
from asrkit.training.teacher import AverageOptions

_USUAL_DECAY = 0.999


class WeightAverage(Method):
    """Keeps the model's EMA as `teacher`, which is validated, saved and can be decoded."""

    Options = AverageOptions  # type: ignore[assignment]

    def __init__(self, objective: Objective, task: AsrTask, options: Any) -> None:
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
