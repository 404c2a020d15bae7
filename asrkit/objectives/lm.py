"""Next-token prediction. `loss_lm` is per token, so its exponential is the perplexity."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from asrkit.data.batch import TextBatch
from asrkit.data.corpus import TextCorpus
from asrkit.data.stream import BatchStream
from asrkit.formats.vocabulary import Vocabulary
from asrkit.models.lm import LanguageModel
from asrkit.models.losses import smoothed_divergence
from asrkit.training.clock import Clock
from asrkit.training.objective import Objective, Term

_SENTENCES_AT_ONCE = 64


class LmObjective(Objective):
    def __init__(
        self,
        model: LanguageModel,
        vocabulary: Vocabulary,
        stream: BatchStream,
        per_sentence: bool = False,
    ) -> None:
        super().__init__(model, stream, model.width)
        self.vocabulary = vocabulary
        self.per_sentence = per_sentence
        self.terms["loss_lm"] = Term()

    def counts(self, batch: TextBatch) -> dict[str, float]:
        tokens = int(batch.token_lengths.sum()) + len(batch)
        return {"loss_lm": tokens, "acc": tokens, "sentences": len(batch)}

    def weights(self, counts: Mapping[str, float], clock: Clock) -> dict[str, float]:
        return {"loss_lm": counts["loss_lm"] / counts["sentences"] if self.per_sentence else 1.0}

    def sums(self, batch: TextBatch, clock: Clock) -> dict[str, Tensor]:
        inputs, targets = batch.inputs_and_targets(self.vocabulary.start, self.vocabulary.end)
        logits, _ = self.model(inputs)
        correct = (logits.argmax(dim=-1) == targets).sum()
        return {"loss_lm": smoothed_divergence(logits, targets), "acc": correct}


@torch.no_grad()
def perplexity(model: LanguageModel, corpus: TextCorpus, vocabulary: Vocabulary) -> float:
    """For each token, the end of a sentence included."""
    total, sentences = 0.0, range(len(corpus.sentences))
    for start in sentences[::_SENTENCES_AT_ONCE]:
        batch = corpus.load(sentences[start : start + _SENTENCES_AT_ONCE])
        inputs, targets = batch.inputs_and_targets(vocabulary.start, vocabulary.end)
        total += float(smoothed_divergence(model(inputs)[0], targets))
    return math.exp(total / sum(len(sentence) + 1 for sentence in corpus.sentences))
