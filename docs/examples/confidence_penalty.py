"""A new loss: keep CTC's posteriors from growing too sure of themselves."""

from dataclasses import dataclass

from torch import Tensor

from asrkit import AsrTask, Clock, Method, Objective, SpeechBatch, Term, option


class ConfidencePenalty(Method):
    @dataclass(frozen=True)
    class Options:
        """Confidence penalty"""

        confidence_weight: float = option(0.1, "The weight of the negative entropy.", at_least=0)

    def __init__(self, objective: Objective, task: AsrTask, options: Options) -> None:
        super().__init__(objective, task, options)
        self.terms["loss_confidence"] = Term(options.confidence_weight)

    def own_counts(self, batch: SpeechBatch) -> dict[str, float]:
        frames = self.model.encoder.output_lengths(batch.feature_lengths)
        return {"loss_confidence": int(frames.sum())}

    def own_sums(self, batch: SpeechBatch, clock: Clock) -> dict[str, Tensor]:
        outputs = self.outputs(batch)
        log_probs = outputs.ctc_log_probs[outputs.encoded.padding.valid]
        return {"loss_confidence": (log_probs.exp() * log_probs).sum()}
