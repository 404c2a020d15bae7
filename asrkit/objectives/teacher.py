"""What the methods that learn from a teacher on untranscribed speech have in common."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from asrkit.config import option
from asrkit.data.batch import SpeechBatch, TwoViewBatch
from asrkit.data.corpus import TeacherView
from asrkit.errors import UserError
from asrkit.families.hybrid.objective import HybridObjective
from asrkit.families.interface import AsrModel
from asrkit.families.task import AsrTask
from asrkit.models.padding import Encoded
from asrkit.objectives.unlabeled import UNLABELED, UnlabeledOptions
from asrkit.training.clock import Clock
from asrkit.training.objective import MAIN
from asrkit.training.teacher import Teacher


class TeacherObjective(HybridObjective):
    """The hybrid loss on the labelled stream, and a subclass's loss on the unlabelled one."""

    teacher: Teacher[AsrModel]
    teacher_view: ClassVar[TeacherView]
    needs_ctc: ClassVar[bool] = True

    @dataclass(frozen=True)
    class Options(UnlabeledOptions):
        """Learning from a teacher"""

        collapse_ratio: float = option(
            0.3,
            "Stop if the teacher's tokens for each frame fall below this share of the labelled "
            "data's, or the share of its labels that are not empty falls below it. 0 is off.",
            at_least=0,
            at_most=1,
        )

    options: Options

    def __init__(self, task: AsrTask, options: Options) -> None:
        if self.needs_ctc and not task.model.has_ctc:
            cure = "Raise mtlalpha above 0, or choose the objective pseudo_label."
            raise UserError("this teacher labels speech with CTC", cure=cure)
        super().__init__(task, options)
        self.teacher = self.teacher or Teacher(task.model)
        # At weight 0 the speech would still move batch statistics and use up dropout's draws.
        if self.unlabeled_weight:
            self.streams[UNLABELED] = task.open_stream(
                UNLABELED, options.unlabeled_json, options.batching(), self.teacher_view
            )

    @property
    @abstractmethod
    def unlabeled_weight(self) -> float:
        """The weight of the loss on untranscribed speech, after any ramp."""

    @abstractmethod
    def unlabeled_counts(self, batch: TwoViewBatch) -> dict[str, float]: ...

    @abstractmethod
    def unlabeled_sums(
        self, batch: TwoViewBatch, clock: Clock, taught: Encoded, log_probs: Tensor
    ) -> tuple[dict[str, Tensor], list[list[int]]]:
        """Given the teacher's encoding and CTC output, return the sums and the teacher's labels."""

    def counts(self, batch: SpeechBatch) -> dict[str, float]:
        if isinstance(batch, TwoViewBatch):
            watched = {
                "labels_empty": len(batch),
                "tokens_per_frame": self._frames(batch.teacher_lengths),
            }
            return self.unlabeled_counts(batch) | watched
        counts = super().counts(batch)
        if batch.stream == MAIN and self.training:
            counts["tokens_per_frame_labeled"] = self._frames(batch.feature_lengths)
        return counts

    def sums(self, batch: SpeechBatch, clock: Clock) -> dict[str, Tensor]:
        if isinstance(batch, TwoViewBatch):
            sums, labels = self.unlabeled_sums(batch, clock, *self._ask_teacher(batch))
            empty, tokens = labels.count([]), sum(map(len, labels))
            return sums | {
                "labels_empty": torch.tensor(empty),
                "tokens_per_frame": torch.tensor(tokens),
            }
        sums = super().sums(batch, clock)
        if batch.stream == MAIN and self.training:
            sums["tokens_per_frame_labeled"] = batch.token_lengths.sum()
        return sums

    def collapse(self, recent: Mapping[str, float], clock: Clock) -> str | None:
        if UNLABELED not in self.streams:
            return None
        ratio, empty = self.options.collapse_ratio, recent["labels_empty"]
        own, usual = recent["tokens_per_frame"], recent["tokens_per_frame_labeled"]
        if own >= ratio * usual and 1 - empty >= ratio:
            return None
        return (
            f"{empty:.0%} of the teacher's labels are empty, and it gives {own:.3f} tokens for "
            f"each frame where the labelled data has {usual:.3f}"
        )

    def teacher_log_probs(self, frames: Tensor) -> Tensor:
        """Over no tokens, if the model has no CTC."""
        return self.teacher.model.ctc_log_probs(frames) if self.model.has_ctc else frames[..., :0]

    def _ask_teacher(self, batch: TwoViewBatch) -> tuple[Encoded, Tensor]:
        with self.teacher.inference_mode() as dtype:
            features = batch.teacher_features.to(dtype)
            encoded = self.teacher.model.encoder(features, batch.teacher_lengths)
            return encoded, self.teacher_log_probs(encoded.frames)

    def _frames(self, feature_lengths: Tensor) -> int:
        return int(self.model.encoder.output_lengths(feature_lengths).sum())
