"""Teachers: models that label speech for the student, and take no gradient themselves."""

from collections.abc import Sequence

from torch import Tensor

from asrkit.data.batch import SpeechBatch, TwoViewBatch
from asrkit.families.interface import AsrModel
from asrkit.models.padding import Encoded
from asrkit.search.interface import Hypothesis
from asrkit.search.options import DecodeOptions
from asrkit.training.teacher import Teacher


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
