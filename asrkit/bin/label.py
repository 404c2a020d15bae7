"""Transcribe a data directory with any model, and write the confident part as a new one.

Long recordings are cut into utterances at pauses. OUT_DIR/utt2conf has each label's confidence.
What the model heard is kept in OUT_DIR/hypotheses, so a second run goes on where the first stopped,
and another --keep or --normalize costs no time. Any transcripts in DATA_DIR are ignored.
"""

from dataclasses import dataclass
from pathlib import Path

from asrkit.app import directory_recognition
from asrkit.app.labelling import LabelOptions, labelled
from asrkit.app.outputs import Outputs, data_directory
from asrkit.audio.chosen_tracks import with_tracks
from asrkit.audio.waveforms import ChannelOptions
from asrkit.config import Settings, positional
from asrkit.formats.datadir import DataDir, require_another_directory
from asrkit.text.normalize import NormalizationOptions


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    data_dir: Path = positional("The data directory of the untranscribed speech.")
    out_dir: Path = positional("The directory to write. Any earlier tables go to its .backup.")


OPTIONS = (Arguments, LabelOptions, NormalizationOptions, *directory_recognition.OPTIONS)
OUTPUTS: Outputs = {"out_dir": data_directory}


def run(settings: Settings) -> None:
    source, out_dir = vars(settings.get(Arguments)).values()
    require_another_directory(out_dir, source)
    data, normalize = DataDir.read(source), settings.get(NormalizationOptions).build()
    track = settings.get(ChannelOptions).track(settings.get(NormalizationOptions).language)
    data = with_tracks(data, track)
    if heard := directory_recognition.recognize_directory("label", data, out_dir, settings):
        labelled(data, heard, settings.get(LabelOptions), normalize).write(out_dir)
