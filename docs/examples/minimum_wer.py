"""Minimum word error rate training: the policy loss, with word errors as its cost."""

from dataclasses import dataclass

import torch
from torch import Tensor

import asrkit
from asrkit import AsrTask, Clock, Method, Objective, SpeechBatch, Term, option


class MinimumWer(Method):
    needs_trained_model = True

    @dataclass(frozen=True)
    class Options:
        """Minimum word error rate"""

        wer_weight: float = option(1.0, "The weight of the policy loss.", at_least=0)
        wer_nbest: int = option(4, "Hypotheses for each utterance.", at_least=2, at_most=100)

    def __init__(self, objective: Objective, task: AsrTask, options: Options) -> None:
        super().__init__(objective, task, options)
        if options.wer_weight:
            self.terms["loss_wer"] = Term(options.wer_weight)

    def own_counts(self, batch: SpeechBatch) -> dict[str, float]:
        words = sum(len(self.words(tokens)) for tokens in batch.transcripts())
        return {"loss_wer": len(batch), "expected_wer": words}

    def own_sums(self, batch: SpeechBatch, clock: Clock) -> dict[str, Tensor]:
        if not self.options.wer_weight:  # scoring would still use up dropout's draws
            return {}
        size = self.options.wer_nbest
        hypotheses, log_probs = asrkit.search_nbest(self.model, self.outputs(batch).encoded, size)
        references = [self.words(tokens) for tokens in batch.transcripts() for _ in range(size)]
        errors = list(map(asrkit.count_errors, references, map(self.words, hypotheses)))
        costs = torch.tensor(errors).view(len(batch), size).to(log_probs)
        return {
            "loss_wer": asrkit.nbest_policy_loss(log_probs, costs),
            "expected_wer": (log_probs.detach().softmax(dim=1) * costs).sum(),  # only logged
        }

    def words(self, tokens: list[int]) -> list[str]:
        return self.task.text_of(tokens).split()
