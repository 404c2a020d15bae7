"""Transcribe audio of any length, printing a line of NAME<TAB>TEXT for each input.

The name is a file's path, or the id of an utterance of a manifest or a data directory. An input
that cannot be read, or whose transcript may not be replaced, is named, the others are still done,
and the exit status is 1. Decoding options and language models, where given, win over the model's.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from asrkit.audio.waveforms import ChannelOptions
from asrkit.commands.inference.live_transcription import LiveOptions, transcribe_live
from asrkit.commands.inference.model_options import MODEL_OPTIONS, load
from asrkit.commands.inference.transcription import OutputOptions, transcribe_all
from asrkit.commands.inputs import Inputs, not_read, speech_source
from asrkit.commands.outputs import Outputs
from asrkit.config import Settings, positional
from asrkit.importing.manifests import ManifestOptions
from asrkit.provenance.guard import Output, Unforeseen
from asrkit.search.options import DecodeOptions


@dataclass(frozen=True)
class Arguments:
    audio: tuple[Path, ...] = positional(
        "Audio files, folders of them, manifests, data directories, or - for the standard input."
    )


def _transcripts(directory: Path, settings: Settings) -> list[Output]:
    """They are checked as soon as the inputs are listed."""
    return [Unforeseen(directory)]


OPTIONS = (Arguments, OutputOptions, LiveOptions, ChannelOptions, *MODEL_OPTIONS, ManifestOptions)
OUTPUTS: Outputs = {"output_dir": _transcripts}
INPUTS: Inputs = {"audio": speech_source, "audio_dir": not_read}


def run(settings: Settings) -> int:
    paths, output = settings.get(Arguments).audio, settings.get(OutputOptions)
    live, channel = settings.get(LiveOptions), settings.get(ChannelOptions).chosen
    track = settings.get(ChannelOptions).track(settings.get(DecodeOptions).language)
    live.require_possible(paths, output)
    load_model = partial(load, settings, timed=output.format != "txt")
    if live.live:
        transcribe_live(paths[0], load_model(), live, output.format == "json", channel, track)
        return 0
    manifests = settings.get(ManifestOptions)
    return 0 if transcribe_all(paths, load_model, output, manifests, channel, track) else 1
