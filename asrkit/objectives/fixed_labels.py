"""Learning from labels that were made beforehand, as by another model."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

from torch import Tensor

from asrkit.data.batch import SpeechBatch
from asrkit.data.stream import BatchStream
from asrkit.errors import UserError
from asrkit.formats.data_json import require_labels
from asrkit.formats.utterances import UNLABELLED
from asrkit.objectives.cr_ctc import augmented_twice
from asrkit.objectives.method import Method
from asrkit.objectives.self_training import UNLABELED, UnlabeledOptions
from asrkit.objectives.task import AsrTask, speech_of
from asrkit.training.clock import Clock
from asrkit.training.objective import MAIN, Objective


class MoreTranscripts(Method):
    """The held objective, on a batch of the training set and a batch of another set together."""

    stream_name: ClassVar[str]

    def add(self, stream: BatchStream, path: Path) -> None:
        if (speech_of(stream).table.column("vocabulary_size") == UNLABELLED).any():
            cause = "it needs a label for each utterance"
            raise UserError(cause, where=path, cure="Make them with `asrkit label`.")
        if not self.model.tokenizer:  # a model with tokens of its own has spelt them anew
            require_labels(speech_of(stream).table, self.task.vocabulary, path)
        has_two_views = speech_of(self.streams[MAIN]).augments_twice
        self.streams[self.stream_name] = augmented_twice(stream) if has_two_views else stream

    def counts(self, batch: SpeechBatch) -> dict[str, float]:
        return super().counts(self._as_transcripts(batch))

    def sums(self, batch: SpeechBatch, clock: Clock) -> dict[str, Tensor]:
        return super().sums(self._as_transcripts(batch), clock)

    def _as_transcripts(self, batch: SpeechBatch) -> SpeechBatch:
        return replace(batch, stream=MAIN) if batch.stream == self.stream_name else batch


class FixedLabels(MoreTranscripts):
    """Unlike training on the union of the two sets, this has a teacher's batches and epochs."""

    stream_name = UNLABELED

    @dataclass(frozen=True)
    class Options(UnlabeledOptions):
        """Labels that were made beforehand: fixed_labels"""

    def __init__(self, objective: Objective, task: AsrTask, options: Options) -> None:
        super().__init__(objective, task, options)
        path = options.unlabeled_json
        self.add(task.open_stream(UNLABELED, path, options.batching(), windows="plain"), path)
