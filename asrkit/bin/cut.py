"""Cut a long recording into utterances by its plain text, and write them as a data directory.

This is forced alignment with any CTC model. Speech that the text lacks and text that was not read
are passed over, and DATA_DIR/left_out.txt gets that text.
"""

from dataclasses import dataclass
from pathlib import Path

from asrkit.app.cutting import LEFT_OUT, cut_by_text
from asrkit.app.finished_model import FinishedModel
from asrkit.app.inputs import Inputs, speech_source
from asrkit.app.outputs import Outputs, data_directory
from asrkit.audio.waveforms import ChannelOptions
from asrkit.config import Settings, positional
from asrkit.inference.cutter import CutOptions
from asrkit.provenance.guard import Output
from asrkit.text.normalize import NormalizationOptions


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    audio: Path = positional("The recording, or a folder of them, such as a book's chapters.")
    text: Path = positional("What is said, as plain text in sentences or lines.")
    data_dir: Path = positional("The directory to write. Any earlier tables go to its .backup.")


def _tables_and_left_out(directory: Path, settings: Settings) -> list[Output]:
    return [*data_directory(directory, settings), directory / LEFT_OUT]


OPTIONS = (Arguments, FinishedModel, CutOptions, ChannelOptions, NormalizationOptions)
OUTPUTS: Outputs = {"data_dir": _tables_and_left_out}
INPUTS: Inputs = {"audio": speech_source}


def run(settings: Settings) -> None:
    arguments = settings.get(Arguments)
    cut_by_text(
        arguments.audio,
        arguments.text,
        arguments.data_dir,
        settings.get(FinishedModel).open(Settings()),
        settings.get(CutOptions),
        settings.get(ChannelOptions).chosen,
        settings.get(NormalizationOptions).build(),
        settings.get(ChannelOptions).track(settings.get(NormalizationOptions).language),
    )
