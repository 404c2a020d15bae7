"""Consistency with a teacher's posteriors: mean teacher, and interpolation consistency training."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from asrkit.config import option
from asrkit.data.batch import TwoViewBatch
from asrkit.errors import UserError
from asrkit.models.losses import for_each_row
from asrkit.objectives.self_training import SelfTraining
from asrkit.objectives.task import AsrTask
from asrkit.search.ctc import best_paths
from asrkit.training.clock import Clock
from asrkit.training.objective import Objective, Term


class MeanTeacher(SelfTraining):
    """The student, on augmented speech, matches the teacher (Tarvainen and Valpola 2017)."""

    teacher_view = "aligned"

    @dataclass(frozen=True)
    class Options(SelfTraining.Options):
        """Consistency: mean_teacher and ict"""

        consistency_weight: float = option(
            100.0,
            "Weight of the consistency loss (the posteriors' squared error) after its ramp-up.",
            at_least=0,
        )
        consistency_rampup_starts: float = option(
            0.0, "The epoch where the consistency weight starts its ramp-up.", at_least=0
        )
        consistency_rampup_ends: float = option(
            5.0, "The epoch where the consistency weight ends its ramp-up.", at_least=0
        )
        ema_pre_decay: float | None = option(
            None,
            "The most that the teacher's EMA decay rises to in the ramp-up; else ema-decay, else "
            "0.99. With neither this nor ema-post-decay, a given ema-decay holds throughout.",
            at_least=0,
            at_most=1,
        )
        ema_post_decay: float | None = option(
            None,
            "The most that the teacher's EMA decay rises to after the ramp-up; else ema-decay, "
            "else 0.999.",
            at_least=0,
            at_most=1,
        )

        def __post_init__(self) -> None:
            super().__post_init__()
            if self.consistency_rampup_ends < self.consistency_rampup_starts:
                raise UserError("consistency-rampup-ends is before consistency-rampup-starts")

        def weight_at(self, epoch: float) -> float:
            starts, ends = self.consistency_rampup_starts, self.consistency_rampup_ends
            if epoch < starts:
                return 0.0
            progress = (epoch - starts) / (ends - starts) if epoch < ends else 1.0
            return self.consistency_weight * math.exp(-5 * (1 - progress) ** 2)

        @property
        def schedules_decay(self) -> bool:
            """False if a plain decay alone is given, which means the same in every objective."""
            return self.decay is None or (self.ema_pre_decay, self.ema_post_decay) != (None, None)

        def decay_limit_at(self, epoch: float) -> float:
            if epoch < self.consistency_rampup_starts:
                return 0.0
            in_ramp = epoch < self.consistency_rampup_ends
            own, usual = (self.ema_pre_decay, 0.99) if in_ramp else (self.ema_post_decay, 0.999)
            return next(decay for decay in (own, self.decay, usual) if decay is not None)

    options: Options

    def __init__(self, objective: Objective, task: AsrTask, options: Options) -> None:
        if not task.model.has_ctc:
            cure = "Raise mtlalpha above 0, or choose the objective pseudo_label."
            raise UserError("this teacher labels speech with CTC", cure=cure)
        super().__init__(objective, task, options, options.consistency_weight)
        self.terms["loss_consistency"] = Term()
        self._updates_since_ramp = 0

    def weights(self, counts: Mapping[str, float], clock: Clock) -> dict[str, float]:
        ramped = self.options.weight_at(clock.epoch)
        return super().weights(counts, clock) | {"loss_consistency": ramped}

    def teacher_decay(self, clock: Clock) -> float:
        """On the method's own schedule, the teacher starts as the plain mean of the students."""
        if not self.options.schedules_decay:
            return super().teacher_decay(clock)
        return min(1 - 1 / (self._updates_since_ramp + 1), self.options.decay_limit_at(clock.epoch))

    def after_update(self, clock: Clock) -> None:
        super().after_update(clock)
        self._updates_since_ramp += clock.epoch >= self.options.consistency_rampup_starts

    def must_emit_tokens(self, clock: Clock) -> bool:
        """Until the ramp ends, a model trained from scratch may rightly emit only blanks."""
        return clock.epoch >= self.options.consistency_rampup_ends

    def unlabeled_counts(self, batch: TwoViewBatch) -> dict[str, float]:
        values = self._frames(self.student_lengths(batch)) * len(self.task.vocabulary)
        return {"loss_consistency": values, "consistency_weight": len(batch)}

    def unlabeled_sums(
        self, batch: TwoViewBatch, clock: Clock
    ) -> tuple[dict[str, Tensor], list[list[int]]]:
        taught = self.teacher.encode(batch)
        log_probs = self.teacher.ctc_log_probs(taught)
        features, target = self.input_and_target(batch.features, log_probs.exp())
        encoded = self.model.encoder(features, self.student_lengths(batch))
        errors = (self.model.ctc_log_probs(encoded.frames).exp() - target).square().sum(dim=-1)
        sums = {
            "loss_consistency": errors.masked_fill(~encoded.padding.valid, 0).sum(),
            "consistency_weight": for_each_row(self.options.weight_at(clock.epoch), batch),
        }
        return sums, best_paths(log_probs, taught.lengths, self.task.vocabulary.blank)

    def student_lengths(self, batch: TwoViewBatch) -> Tensor:
        return batch.feature_lengths

    def input_and_target(self, features: Tensor, posteriors: Tensor) -> tuple[Tensor, Tensor]:
        """Return the student's input, and the posteriors that it should give for it."""
        return features, posteriors

    def get_extra_state(self) -> int:
        return self._updates_since_ramp

    def set_extra_state(self, state: int) -> None:
        self._updates_since_ramp = state


class InterpolationConsistency(MeanTeacher):
    """The student, on a mix of two utterances, gives that mix of answers (Verma et al. 2019).

    Each row is mixed with its neighbour in the batch, as far as the shorter of the two goes.
    """

    @dataclass(frozen=True)
    class Options(MeanTeacher.Options):
        """Interpolation: ict"""

        mixup_alpha: float = option(
            0.2,
            "The mixup coefficient is drawn from Beta(alpha, alpha), with this alpha.",
            at_least=0.01,
        )

    options: Options

    def student_lengths(self, batch: TwoViewBatch) -> Tensor:
        return torch.minimum(batch.feature_lengths, batch.feature_lengths.roll(1))

    def input_and_target(self, features: Tensor, posteriors: Tensor) -> tuple[Tensor, Tensor]:
        alpha = self.options.mixup_alpha
        shares = torch.distributions.Beta(alpha, alpha).sample([len(features), 1, 1])

        def mixed(rows: Tensor) -> Tensor:
            return rows.roll(1, dims=0).lerp(rows, shares.to(rows, non_blocking=True))

        return mixed(features), mixed(posteriors)
