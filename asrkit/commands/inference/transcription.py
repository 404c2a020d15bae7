"""Transcribing many inputs, to the standard output or to a file for each."""

import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from os.path import realpath
from pathlib import Path
from typing import Literal

from asrkit.audio.tracks import TrackChoice
from asrkit.commands.inference.speech_inputs import SpeechInput, speech_inputs
from asrkit.config import option
from asrkit.errors import UserError, some
from asrkit.files import current_guard, write_text
from asrkit.formats.transcripts import FORMATS
from asrkit.importing.annotations import AnnotationOptions
from asrkit.importing.manifests import ManifestOptions
from asrkit.importing.sources import SourceReader
from asrkit.inference.model import LoadedModel
from asrkit.inference.recordings import Result, recognize
from asrkit.machine.threads import yielding_when_busy
from asrkit.provenance.guard import WouldLose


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


def transcribe_all(
    paths: Sequence[Path],
    load_model: Callable[[], LoadedModel],
    output: OutputOptions,
    manifests: ManifestOptions,
    channel: int | None,
    track: TrackChoice,
) -> bool:
    """Name each input that fails and go on. Return whether all were transcribed."""
    with tempfile.TemporaryDirectory() as for_parquet, yielding_when_busy():
        manifests = replace(manifests, text_column="none")
        inputs, sources, problems = list[SpeechInput](), list[Path](), list[UserError]()
        for number, path in enumerate(paths):
            reader = SourceReader(
                manifests, AnnotationOptions(), channel, Path(for_parquet, str(number))
            )
            try:
                found, faulty = speech_inputs(path, reader, track)
            except UserError as error:
                found, faulty = [], [error]
            inputs += found
            sources += (speech.file or path for speech in found)
            problems += faulty
        output.require_distinct(inputs, sources)
        origins = (_origin(*each, Path(for_parquet)) for each in zip(inputs, sources, strict=True))
        files = zip(map(output.file_of, inputs), origins, strict=True)
        try:
            current_guard().expect({file: origin for file, origin in files if file})
        except WouldLose as error:  # so a corrected transcript holds up no new recording
            if not (inputs := [each for each in inputs if output.file_of(each) not in error.paths]):
                raise
            problems.append(error)
        for problem in problems:
            _name(problem)
        succeeded = [_write(*each, output) for each in recognize(load_model(), inputs)]
    return all(succeeded) and not problems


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
