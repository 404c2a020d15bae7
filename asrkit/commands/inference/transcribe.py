"""Transcribe audio of any length, printing a line of NAME<TAB>TEXT for each input.

The name is a file's path, or the id of an utterance of a manifest or a data directory. An input
that cannot be read, or whose transcript may not be replaced, is named, the others are still done,
and the exit status is 1. Decoding options and language models, where given, win over the model's.
"""

import sys
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os.path import realpath
from pathlib import Path
from typing import Literal

from asrkit.audio.tracks import TrackChoice
from asrkit.audio.waveforms import ChannelOptions
from asrkit.commands.inference.live_transcription import LiveOptions, transcribe_live
from asrkit.commands.inference.model_options import MODEL_OPTIONS, load
from asrkit.commands.inference.speech_inputs import SpeechInput, speech_inputs
from asrkit.commands.inputs import Inputs, not_read, speech_source
from asrkit.commands.outputs import Outputs
from asrkit.config import Settings, option, positional
from asrkit.errors import UserError, some
from asrkit.files import current_guard, write_text
from asrkit.formats.transcripts import FORMATS
from asrkit.importing.annotations import AnnotationOptions
from asrkit.importing.manifests import ManifestOptions
from asrkit.importing.sources import SourceReader
from asrkit.inference.recordings import Result, recognize
from asrkit.machine.threads import yielding_when_busy
from asrkit.provenance.guard import Output, Unforeseen, WouldLose
from asrkit.search.options import ESPNET_SEARCH_KEYS, DecodeOptions


@dataclass(frozen=True)
class Arguments:
    audio: tuple[Path, ...] = positional(
        "Audio files, folders of them, manifests, data directories, or - for the standard input."
    )


@dataclass(frozen=True)
class OutputOptions:
    """Output"""

    format: Literal["txt", "json", "ctm", "srt", "vtt"] = option(
        "txt", "The output's format. json has each word's timestamps and confidence."
    )
    output_dir: Path | None = option(
        None, "Write <name>.<format> here for each input, and not to the standard output."
    )

    def file_of(self, speech: SpeechInput) -> Path | None:
        return self.output_dir and self.output_dir / f"{speech.place}.{self.format}"

    def require_distinct(self, inputs: Sequence[SpeechInput], sources: Sequence[Path]) -> None:
        """`sources` has each input's own file, or the manifest or data directory that lists it."""
        if self.format in ("srt", "vtt") and len(inputs) > 1 and not self.output_dir:
            raise UserError("each recording needs its own subtitles", cure="Give --output-dir.")
        if not (self.output_dir or self.format == "ctm"):
            return
        by_name: dict[str, list[Path]] = defaultdict(list)
        for speech, source in zip(inputs, sources, strict=True):
            by_name[speech.stem if self.format == "ctm" else str(speech.place)].append(source)
        if alike := {n: s for n, s in by_name.items() if s[1:] and len({*map(realpath, s)}) > 1}:
            cause = f"several files would go by the name {some(alike)}"
            cure = "Rename them, or transcribe each on its own, into its own --output-dir."
            raise UserError(f"{cause}, from {some(next(iter(alike.values())))}", cure=cure)


def _transcripts(directory: Path, settings: Settings) -> list[Output]:
    """The files are checked later, as soon as the inputs are listed."""
    return [Unforeseen(directory)]


OPTIONS = (Arguments, OutputOptions, LiveOptions, ChannelOptions, *MODEL_OPTIONS, ManifestOptions)
OUTPUTS: Outputs = {"output_dir": _transcripts}
INPUTS: Inputs = {"audio": speech_source, "audio_dir": not_read}
INERT = ESPNET_SEARCH_KEYS


@yielding_when_busy()
def run(settings: Settings) -> int:
    paths, output = settings.get(Arguments).audio, settings.get(OutputOptions)
    live, channels = settings.get(LiveOptions), settings.get(ChannelOptions)
    track, timed = channels.track(settings.get(DecodeOptions).language), output.format != "txt"
    if Path("-") in paths and sys.stdin.isatty():
        raise UserError("- is the standard input, and that is a terminal", cure="Pipe audio in.")
    if live.live:
        if len(paths) != 1 or output.output_dir or output.format not in ("txt", "json"):
            raise UserError("--live takes one file or -, and prints txt or json")
        transcribe_live(paths[0], load(settings), live, timed, channels.chosen, track)
        return 0
    with tempfile.TemporaryDirectory() as for_parquet:
        inputs, problems = _list_inputs(settings, track, Path(for_parquet))
        for problem in problems:
            _name(problem)
        results = recognize(load(settings, timed=timed), inputs)
        succeeded = [_write(speech, result, output) for speech, result in results]
    return 0 if all(succeeded) and not problems else 1


def _list_inputs(
    settings: Settings, track: TrackChoice, temporary: Path
) -> tuple[list[SpeechInput], list[UserError]]:
    """Return what is to be transcribed, and why the rest cannot be."""
    output, channel = settings.get(OutputOptions), settings.get(ChannelOptions).chosen
    manifests = replace(settings.get(ManifestOptions), text_column="none")
    inputs, sources, problems = list[SpeechInput](), list[Path](), list[UserError]()
    for number, path in enumerate(settings.get(Arguments).audio):
        reader = SourceReader(manifests, AnnotationOptions(), channel, temporary / str(number))
        try:
            found, faulty = speech_inputs(path, reader, track)
        except UserError as error:
            found, faulty = [], [error]
        inputs += found
        sources += (speech.file or path for speech in found)
        problems += faulty
    output.require_distinct(inputs, sources)
    origins = (_origin(*each, temporary) for each in zip(inputs, sources, strict=True))
    files = zip(map(output.file_of, inputs), origins, strict=True)
    try:
        current_guard().expect({file: origin for file, origin in files if file})
    except WouldLose as error:  # so a corrected transcript holds up no new recording
        if not (inputs := [each for each in inputs if output.file_of(each) not in error.paths]):
            raise
        problems.append(error)
    return inputs, problems


def _origin(speech: SpeechInput, source: Path, temporary: Path) -> Path:
    """Return the file that a transcript is recorded to be of: the audio, whatever lists it."""
    recording = speech.recording
    return recording if recording and not recording.is_relative_to(temporary.resolve()) else source


def _write(speech: SpeechInput, result: Result | UserError, output: OutputOptions) -> bool:
    try:
        if isinstance(result, UserError):
            raise result
        text = FORMATS[output.format](speech, result.transcript)
    except UserError as error:
        _name(error if speech.file else error.at(speech))
        return False
    text = text.encode(errors="backslashreplace").decode()  # a name need not be UTF-8
    if file := output.file_of(speech):
        write_text(file, text)
    else:
        print(text, end="", flush=True)
    return True


def _name(error: UserError) -> None:
    print(f"asrkit transcribe: error: {error}", file=sys.stderr)
