"""The model's moving average as a teacher, and the method that keeps it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from asrkit.config import option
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
from asrkit.training.frozen import Frozen
from asrkit.training.objective import MAIN, Objective

_USUAL_DECAY = 0.999


@dataclass(frozen=True)
class AverageOptions:
    """Weight average. Either option keeps a teacher, which is validated and can be decoded"""

    ema_decay: float | None = option(
        None,
        "Keep an exponential moving average (EMA) of the weights, which retains this share at "
        "each update.",
        at_least=0,
        at_most=1,
    )
    ema_half_life: float | None = option(
        None,
        "Keep an EMA of the weights with this half-life in updates, in place of ema-decay.",
        at_least=1,
    )

    def __post_init__(self) -> None:
        if self.ema_decay is not None and self.ema_half_life is not None:
            raise UserError("ema-decay and ema-half-life say the same thing", cure="Give only one.")

    @property
    def decay(self) -> float | None:
        return 0.5 ** (1 / self.ema_half_life) if self.ema_half_life else self.ema_decay


class EmaTeacher(Frozen[AsrModel]):
    """The moving average of the student, in eval mode and in at least float32."""

    def __init__(self, student: AsrModel) -> None:
        super().__init__(student)
        # Paired once, since a walk through the modules takes longer than the average. Moving a
        # module keeps its parameters but replaces its buffers, so of those the owners are paired.
        self._weights = list(zip(self.model.parameters(), student.parameters(), strict=True))
        modules = zip(self.model.modules(), student.modules(), strict=True)
        self._owners = [(mine, theirs) for mine, theirs in modules if [*mine.buffers(False)]]

    @torch.no_grad()
    def follow(self, decay: float) -> None:
        """Set teacher ← decay · teacher + (1 - decay) · student. Integer buffers are copied."""
        pairs: list[tuple[Tensor, Tensor]] = [*self._weights]
        for own, theirs in self._owners:
            pairs += zip(own.buffers(False), theirs.buffers(False), strict=True)
        averaged, targets = [], []
        for mine, target in pairs:
            if mine.is_floating_point() and decay:
                averaged.append(mine)
                targets.append(target.to(mine.dtype))
            else:
                mine.copy_(target)
        if averaged:
            torch._foreach_lerp_(averaged, targets, 1 - decay)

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
