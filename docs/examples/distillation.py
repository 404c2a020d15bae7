"""Distillation: learn a frozen model's transcripts of speech that nobody has transcribed."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from torch import Tensor, tensor

from asrkit import AsrTask, Clock, FrozenTeacher, Method, Objective, SpeechBatch, option


class Distillation(Method):
    @dataclass(frozen=True)
    class Options:
        """Distillation"""

        teacher_model: str = option(help="A checkpoint, a packed model or a name on the hub.")
        teacher_config: Path | None = option(None, "Its decoding options, such as its language.")
        unlabeled_json: Path = option(help="The untranscribed speech, listed as sound.")
        distillation_weight: float = option(1.0, "The weight of its transcripts.", at_least=0)

    def __init__(self, objective: Objective, task: AsrTask, options: Options) -> None:
        super().__init__(objective, task, options)
        if not (weight := options.distillation_weight):
            return  # the speech would still move batch statistics, and use up dropout's draws
        self.streams["taught"] = speech = task.open_stream("taught", options.unlabeled_json)
        model, config = options.teacher_model, options.teacher_config
        self.teacher = FrozenTeacher(model, task, speech, config=config)
        for name, term in list(self.terms.items()):  # each head's loss, on the teacher's labels
            self.terms[f"{name}_taught"] = replace(term, weight=weight * term.weight)

    def labelled(self, batch: SpeechBatch) -> SpeechBatch | None:
        labels = {row: tokens for row, tokens in enumerate(self.teacher.labels(batch)) if tokens}
        return batch.relabelled(list(labels), list(labels.values())) if labels else None

    def own_counts(self, batch: SpeechBatch) -> dict[str, float]:
        if batch.stream != "taught":
            return {}
        counts = self.supervised.counts(labelled) if (labelled := self.labelled(batch)) else {}
        return {f"{name}_taught": n for name, n in counts.items()} | {"kept_taught": len(batch)}

    def own_sums(self, batch: SpeechBatch, clock: Clock) -> dict[str, Tensor]:
        if batch.stream != "taught":
            return {}
        sums = self.supervised.sums(labelled, clock) if (labelled := self.labelled(batch)) else {}
        kept = tensor(len(labelled) if labelled else 0)
        return {f"{name}_taught": total for name, total in sums.items()} | {"kept_taught": kept}

    def collapse(self, recent: Mapping[str, float], clock: Clock) -> str | None:
        if recent.get("kept_taught") == 0:
            return "the teacher says nothing that the student's tokens can spell"
        return super().collapse(recent, clock)
