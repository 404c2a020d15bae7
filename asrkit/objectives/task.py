"""What `asr_train.py` hands to an objective."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import torch

from asrkit.data.corpus import SpeechCorpus, TeacherView
from asrkit.data.plan import BatchOptions
from asrkit.data.stream import BatchStream
from asrkit.families.interface import AsrModel
from asrkit.features.preprocess import Preprocess
from asrkit.formats.vocabulary import Vocabulary


class StreamOpener(Protocol):
    def __call__(
        self,
        name: str,
        path: Path,
        batching: BatchOptions | None = None,
        teacher_view: TeacherView | None = None,
    ) -> BatchStream:
        """Open a data.json, which needs no transcripts, with the run's augmentation."""


@dataclass(frozen=True)
class AsrTask:
    model: AsrModel
    vocabulary: Vocabulary
    stream: BatchStream
    open_stream: StreamOpener
    preprocess: Preprocess = Preprocess()  # with the run's augmentation
    validation: BatchStream | None = None
    recorded: frozenset[str] = frozenset()  # where some utterances are synthetic, the others
    device: torch.device = torch.device("cpu")  # to which the updater will move the objective


def speech_of(stream: BatchStream) -> SpeechCorpus:
    """Return the corpus of a stream of speech."""
    assert isinstance(stream.corpus, SpeechCorpus)
    return stream.corpus
