"""Transcribe audio of any length, printing a line of NAME<TAB>TEXT for each input.

The name is a file's path, or the id of an utterance of a manifest or a data directory. An input
that cannot be read, or whose transcript may not be replaced, is named, the others are still done,
and the exit status is 1. Decoding options and language models, where given, win over the pack's.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from asrkit.audio.waveforms import ChannelOptions
from asrkit.commands.inference.finished_model import FinishedModel
from asrkit.commands.inference.live_transcription import LiveOptions, transcribe_live
from asrkit.commands.inference.transcription import OutputOptions, transcribe_all
from asrkit.commands.inputs import Inputs, not_read, speech_source
from asrkit.commands.outputs import Outputs
from asrkit.config import Settings, positional
from asrkit.importing.manifests import ManifestOptions
from asrkit.inference.lm_files import LmFiles
from asrkit.inference.shipped import SegmentationOptions
from asrkit.provenance.guard import Output, Unforeseen
from asrkit.search.options import DecodeOptions


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    audio: tuple[Path, ...] = positional(
        "Audio files, folders of them, manifests, data directories, or - for the standard input."
    )


def _transcripts(directory: Path, settings: Settings) -> list[Output]:
    """They are checked as soon as the inputs are listed."""
    return [Unforeseen(directory)]


OPTIONS = (
    Arguments,
    FinishedModel,
    OutputOptions,
    LiveOptions,
    ChannelOptions,
    SegmentationOptions,
    LmFiles,
    DecodeOptions,
    ManifestOptions,
)
OUTPUTS: Outputs = {"output_dir": _transcripts}
INPUTS: Inputs = {"audio": speech_source, "audio_dir": not_read}


def run(settings: Settings) -> int:
    paths, output = settings.get(Arguments).audio, settings.get(OutputOptions)
    live, channel = settings.get(LiveOptions), settings.get(ChannelOptions).chosen
    track = settings.get(ChannelOptions).track(settings.get(DecodeOptions).language)
    live.require_possible(paths, output)
    open_model = partial(settings.get(FinishedModel).open, settings)
    if live.live:
        transcribe_live(paths[0], open_model(), live, output.format == "json", channel, track)
        return 0
    manifests = settings.get(ManifestOptions)
    return 0 if transcribe_all(paths, open_model, output, manifests, channel, track) else 1
