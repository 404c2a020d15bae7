"""The speech that an export of Whisper is checked on, joined into long recordings."""

import logging
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from asrkit.audio.reading import stream_audio
from asrkit.audio.waveforms import between, join
from asrkit.commands.inference.speech_inputs import utterance_inputs
from asrkit.errors import UserError
from asrkit.families.interface import Exported
from asrkit.files import read_text
from asrkit.formats.datadir import DataDir
from asrkit.formats.shards import is_there
from asrkit.formats.wav_entries import is_command
from asrkit.inference import whisper_export
from asrkit.inference.model_files import kind_of
from asrkit.inference.options import CheckpointOptions
from asrkit.inference.training_record import TrainingRecord
from asrkit.inference.whisper_export.check import Speech
from asrkit.inference.whisper_export.runtimes import RATE
from asrkit.stored.model_json import FILE_NAME
from asrkit.text.languages import code_of

logger = logging.getLogger(__name__)
# sample.txt, as `espeak-ng -v en-us -s 150` reads it
SAMPLE = Path(whisper_export.__file__).with_name("sample.opus")
_MAX_RECORDINGS = 3
_MIN_WINDOWS, _WINDOWS = 1.5, 4  # in each


def speech_for(
    given: Path | None, model: str, window_seconds: float, exported: Exported
) -> list[Speech]:
    """Take what is `given`, or the speech that the model was trained with, or asrkit's sample."""
    window = round(window_seconds * RATE)
    wanted = f"{_MIN_WINDOWS * window_seconds:g} s or more"
    if given:
        if recordings := _recordings(given, window):
            return recordings
        cause = "this is too short to show what happens from one window to the next"
        raise UserError(cause, where=given, cure=f"Give {wanted} of speech.")
    for directory in () if exported.is_for_other_language else _training_directories(model):
        if recordings := _recordings(directory, window):
            logger.info("checking the export on %s", directory)
            return recordings
    if exported.language and code_of(exported.language) != "en":
        raise UserError(
            f"the export has to be checked on speech in '{exported.language}', and none was found",
            cure=f"Give --check-on a recording of {wanted}, or a data directory.",
        )
    logger.info("checking the export on synthetic English. For your own speech, give --check-on")
    return [Speech(join(stream_audio(SAMPLE, RATE)), read_text(SAMPLE.with_suffix(".txt")))]


def _training_directories(model: str) -> Iterator[Path]:
    """Yield the validation set and then the training set, where they are still at hand."""
    if (kind := kind_of(model)) == "pretrained":
        return
    # A pack holds no path, but a recipe leaves it beside the run that it came from.
    trained = Path(model).resolve().with_name("results") / FILE_NAME if kind == "pack" else model
    record = TrainingRecord(Path(trained), CheckpointOptions())
    for directory in filter(None, (record.valid_dir, record.train_dir)):
        # The record may be a stranger's, so no command that it leads to is run.
        entries = DataDir.read(directory).recordings.values()
        if all(not is_command(entry) and is_there(entry) for entry in entries):
            yield directory


def _recordings(path: Path, window: int) -> list[Speech]:
    """Read a few long recordings, of some windows each, from a data directory or a file."""
    length = _WINDOWS * window
    found = _joined(DataDir.read(path), length) if path.is_dir() else _cut(path, length)
    long = (each for each in found if len(each.samples) >= _MIN_WINDOWS * window)
    return [*islice(long, _MAX_RECORDINGS)]


def _cut(path: Path, length: int) -> Iterator[Speech]:
    samples = join(between(stream_audio(path, RATE), 0, _MAX_RECORDINGS * length))
    return (Speech(samples[start : start + length]) for start in range(0, len(samples), length))


def _joined(data: DataDir, length: int) -> Iterator[Speech]:
    """Join utterances from all over a set, until each recording has `length` samples."""
    names = np.random.default_rng(0).permutation([*data.speakers]).tolist()
    clips, texts = list[np.ndarray](), list[str | None]()
    for name in names:
        [utterance] = utterance_inputs(data.keep([name]), None)
        clip = join(between(utterance.waveform(RATE), 0, 2 * length))
        clips.append(clip)
        # What is cut short no longer has a transcript.
        texts.append((data.transcripts or {}).get(name) if len(clip) < 2 * length else None)
        if sum(map(len, clips)) >= length or name == names[-1]:
            yield Speech(join(clips), None if None in texts else " ".join(filter(None, texts)))
            clips, texts = [], []
