"""From a data.json to a recogniser's stream of batches."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from asrkit.bin.wiring.training import Session
from asrkit.config import Settings
from asrkit.data.corpus import SpeechCorpus, TeacherView
from asrkit.data.plan import BatchOptions, plan_batches
from asrkit.data.screening import usable_utterances
from asrkit.data.stream import BatchStream, StreamOptions
from asrkit.features.front_end import FrontEnd
from asrkit.features.preprocess import Preprocess
from asrkit.formats.data_json import Utterance, read_utterance_table
from asrkit.models.asr import AsrModel
from asrkit.training.objective import MAIN


@dataclass(frozen=True)
class Streams:
    """Screens and batches speech for one model."""

    settings: Settings
    session: Session
    model: AsrModel
    preprocess: Preprocess
    max_frames: int
    front_end: FrontEnd | None = None

    def open(
        self,
        name: str,
        path: Path,
        batching: BatchOptions | None = None,
        teacher_view: TeacherView | None = None,
    ) -> BatchStream:
        utterances = read_utterance_table(path)
        if teacher_view:
            utterances = utterances.without_transcripts()
        return self.build(
            name, path, SpeechCorpus(utterances, self.preprocess, teacher_view), batching
        )

    def unaugmented(self, path: Path, utterances: Sequence[Utterance]) -> BatchStream:
        return self.build(
            MAIN, path, SpeechCorpus(utterances, self.preprocess.without_augmentation())
        )

    def build(
        self, name: str, path: Path, corpus: SpeechCorpus, batching: BatchOptions | None = None
    ) -> BatchStream:
        settings, encoder = self.settings, self.model.encoder
        corpus = replace(corpus, sample_rate=encoder.sample_rate, front_end=self.front_end)
        corpus.require_input_size(encoder.input_size, path)
        usable = usable_utterances(
            corpus.table,
            encoder.output_lengths(corpus.input_lengths()),
            for_ctc=self.model.ctc is not None,
            max_frames=self.max_frames,
            where=path,
        )
        batching = batching or settings.get(BatchOptions)
        plan = plan_batches(usable, batching, self.session.gpus, encoder.input_size)
        corpus = replace(corpus, utterances=usable)
        return BatchStream(
            corpus, plan, settings.get(StreamOptions), self.session.ranks.share, name
        )
