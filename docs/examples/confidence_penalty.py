"""A new loss: keep CTC's posteriors from growing too sure of themselves."""

from dataclasses import dataclass

from torch import Tensor

from asrkit import AsrTask, Clock, HybridObjective, SpeechBatch, Term, UserError, option


class ConfidencePenalty(HybridObjective):
    @dataclass(frozen=True)
    class Options(HybridObjective.Options):
        """Confidence penalty"""

        confidence_weight: float = option(0.1, "The weight of the negative entropy.", at_least=0)

    def __init__(self, task: AsrTask, options: Options) -> None:
        super().__init__(task, options)
        if task.model.ctc is None:
            raise UserError("the confidence penalty needs CTC", cure="Raise mtlalpha above 0.")
        self.terms["loss_confidence"] = Term(options.confidence_weight)

    def counts(self, batch: SpeechBatch) -> dict[str, float]:
        frames = self.model.encoder.output_lengths(batch.feature_lengths).sum()
        return super().counts(batch) | {"loss_confidence": int(frames)}

    def sums(self, batch: SpeechBatch, clock: Clock) -> dict[str, Tensor]:
        assert self.model.ctc is not None
        encoded = self.encode(batch)
        log_probs = self.model.ctc(encoded.frames)[encoded.padding.valid]
        confidence = (log_probs.exp() * log_probs).sum()
        return self.supervised_sums(batch, encoded) | {"loss_confidence": confidence}
