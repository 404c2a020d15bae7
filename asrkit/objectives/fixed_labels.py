"""Learning from labels that were made beforehand, as by another model."""

from dataclasses import dataclass

from asrkit.data.corpus import SpeechCorpus
from asrkit.errors import UserError
from asrkit.families.hybrid.objective import HybridObjective
from asrkit.families.task import AsrTask
from asrkit.formats.data_json import require_labels
from asrkit.formats.utterances import UNLABELLED
from asrkit.objectives.unlabeled import UNLABELED, UnlabeledOptions


class FixedLabels(HybridObjective):
    """The hybrid loss over a batch of transcripts and a batch of labels together.

    Unlike training on the union of the two sets, this has a teacher method's batches and epochs.
    """

    @dataclass(frozen=True)
    class Options(UnlabeledOptions):
        """Labels that were made beforehand: fixed_labels"""

    def __init__(self, task: AsrTask, options: Options) -> None:
        super().__init__(task, options)
        path = options.unlabeled_json
        self.streams[UNLABELED] = stream = task.open_stream(UNLABELED, path, options.batching())
        assert isinstance(stream.corpus, SpeechCorpus)
        if (stream.corpus.table.column("vocabulary_size") == UNLABELLED).any():
            cause = "fixed_labels needs a label for each utterance"
            raise UserError(cause, where=path, cure="Make them with `asrkit label`.")
        if not task.model.tokenizer:  # a model with tokens of its own has spelt them anew
            require_labels(stream.corpus.table, task.vocabulary, path)
