"""Writing transcripts in each format: to the standard output, or to files under the guard."""

import logging
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from os.path import realpath
from pathlib import Path
from typing import Literal, get_args

from asrkit.audio.waveforms import ChannelOptions
from asrkit.commands.inference.speaker_turns import SpeakerOptions, find_turns
from asrkit.commands.inference.speech_inputs import SpeechInput
from asrkit.config import Settings, option
from asrkit.errors import UserError, some
from asrkit.files import DiskFull, current_guard, is_stream, write_text
from asrkit.formats.editor_files import EDITOR_FORMATS, Annotation, extension_of, sentences_of
from asrkit.formats.speakers import assign_speakers
from asrkit.formats.subtitles.limits import SubtitleOptions
from asrkit.formats.transcript_files import formatted
from asrkit.formats.transcripts import Transcript, Turn
from asrkit.provenance.authorship import Authorship
from asrkit.provenance.guard import WouldLose

logger = logging.getLogger(__name__)
Format = Literal["txt", "json", "ctm", "srt", "vtt", "eaf", "textgrid", "audacity", "csv"]


@dataclass(frozen=True)
class OutputOptions:
    """Output"""

    format: tuple[Format, ...] = option(
        ("txt",),
        "The output's format, or with --output-dir several, as in srt,json. json has each word's "
        "timestamps and confidence. eaf, textgrid, audacity and csv have sentences to correct.",
        repeatable=True,
    )
    output_dir: Path | None = option(
        None, "Write <name>.<format> here for each input, and not to the standard output."
    )

    def __post_init__(self) -> None:
        if not self.format:
            raise UserError("needs a value", where="--format")
        if len({*self.format}) > 1 and not self.output_dir:
            raise UserError("each format needs its own file", cure="Give --output-dir.")


class TranscriptWriter:
    """Writes each input's transcript in the formats that were asked for."""

    def __init__(self, settings: Settings) -> None:
        options = settings.get(OutputOptions)
        self.formats: list[str] = [*dict.fromkeys(options.format)]
        self.directory = options.output_dir
        self.rttm = settings.get(SpeakerOptions).rttm
        self._channel = settings.get(ChannelOptions).chosen
        self._subtitles = settings.get(SubtitleOptions)
        self._turns: dict[SpeechInput, list[Turn]] = {}
        self._refused: set[Path] = set()
        self._authorship = Authorship()

    @property
    def needs_timestamps(self) -> bool:
        return self.formats != ["txt"] or self.rttm is not None

    def require_distinct(self, sources: Mapping[SpeechInput, Path]) -> None:
        """Refuse inputs whose outputs could not be told apart.

        A source is the input's own file, or the manifest or data directory that lists it.
        """
        if {*self.formats} - {"txt", "json", "ctm"} and len(sources) > 1 and not self.directory:
            what = "file" if self.formats[0] in EDITOR_FORMATS else "subtitles"
            raise UserError(f"each recording needs its own {what}", cure="Give --output-dir.")
        if not (self.directory or "ctm" in self.formats):
            return
        by_name: dict[str, list[Path]] = defaultdict(list)
        for speech, source in sources.items():
            by_name[speech.stem if "ctm" in self.formats else str(speech.place)].append(source)
        if alike := {n: s for n, s in by_name.items() if s[1:] and len({*map(realpath, s)}) > 1}:
            cause = f"several files would go by the name {some(alike)}"
            cure = "Rename them, or transcribe each on its own, into its own --output-dir."
            raise UserError(f"{cause}, from {some(next(iter(alike.values())))}", cure=cure)

    def check_files(self, recordings: Mapping[SpeechInput, Path]) -> list[UserError]:
        """Tell the guard what each file is of. Those that it refuses are named, and left alone."""
        sources = {
            file: recording
            for speech, recording in recordings.items()
            for file in self._files(speech).values()
            if file
        }
        try:
            current_guard().expect(sources)
        except WouldLose as error:
            self._refused = error.paths
            return [error]
        return []

    def read_speakers(self, inputs: Collection[SpeechInput]) -> list[UserError]:
        """Find each input's turns in the RTTM, if there is one. Those without any are named."""
        if self.rttm is None:
            return []
        self._turns, problems = find_turns(self.rttm, inputs, self._channel)
        return problems

    def has_output(self, speech: SpeechInput) -> bool:
        return bool(self._files(speech)) and (self.rttm is None or speech in self._turns)

    def write(self, speech: SpeechInput, transcript: Transcript) -> list[UserError]:
        """Write every format that can be written, and return why the others cannot."""
        problems = []
        if self.rttm is not None:
            try:
                transcript = assign_speakers(transcript, self._turns[speech], speech.name)
            except UserError as error:
                return [error]
        for format, file in self._files(speech).items():
            try:
                text = self._formatted(format, speech, transcript, file)
                text = text.encode(errors="backslashreplace").decode()  # a name need not be UTF-8
                if file:
                    self._update(speech, file, text)
                else:
                    print(text, end="", flush=True)
            except DiskFull:
                raise
            except UserError as error:
                problems.append(error)
        return problems

    def _formatted(
        self, format: str, speech: SpeechInput, transcript: Transcript, file: Path | None
    ) -> str:
        if format not in EDITOR_FORMATS:
            return formatted(format, speech, transcript, self._subtitles)
        audio, start = speech.recording or Path(speech.stem), speech.segment.start
        seconds, folder = start + (transcript.seconds or 0), file.parent if file else Path()
        return EDITOR_FORMATS[format](
            Annotation(sentences_of(transcript, start), audio, seconds, folder)
        )

    def _file(self, speech: SpeechInput, format: str) -> Path | None:
        return self.directory and self.directory / f"{speech.place}.{extension_of(format)}"

    def _files(self, speech: SpeechInput) -> dict[str, Path | None]:
        """Return the file of each format that may be written. None is the standard output."""
        files = {format: self._file(speech, format) for format in self.formats}
        return {format: file for format, file in files.items() if file not in self._refused}

    def _update(self, speech: SpeechInput, file: Path, text: str) -> None:
        """Write a file, unless it holds this text already."""
        with suppress(OSError):
            if not is_stream(file) and file.read_bytes() == text.encode():
                current_guard().keep(file)
                return
        write_text(file, text)
        written = self._files(speech).values()
        others = (self._file(speech, format) for format in get_args(Format))
        if corrected := [f for f in others if f and f not in written and self._is_corrected(f)]:
            said = "%s has the words as they were recognised, without the corrections in %s"
            logger.warning(said, file, some(corrected))

    def _is_corrected(self, file: Path) -> bool:
        author = self._authorship.of(Path(realpath(file))) if file.is_file() else None
        return author is not None and not author.is_untouched
