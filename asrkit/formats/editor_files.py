"""Timed sentences in files that people correct: ELAN, TextGrid, Audacity's labels and CSV."""

import csv
import io
import mimetypes
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from asrkit.formats.line_breaks import ends_sentence
from asrkit.formats.timed_text import TimedText
from asrkit.formats.transcripts import Transcript

TIER = "transcript"
_PAUSE, _LONG = 0.7, 12.0  # seconds that end a sentence; and from which a shorter pause does
_CONTROLS = re.compile("[\x00-\x20\x7f-\x9f\u2028\u2029\ufffe\uffff]+")  # which XML or a line lacks
_FORMULA = re.compile(r"^(?=[=+\-@])")
_NO_DATE = "1970-01-01T00:00:00+00:00"  # so that the same words make the same file


class Sentence(NamedTuple):
    start: float  # in seconds
    end: float
    text: str
    speaker: str = ""


@dataclass(frozen=True)
class Annotation:
    """The sentences of a recording, in order, for a file in `folder`."""

    sentences: Sequence[Sentence]
    audio: Path
    seconds: float
    folder: Path

    def __iter__(self) -> Iterator[Sentence]:
        """Yield them in whole milliseconds, each on one line, and none into the next."""
        at = 0.0
        for start, end, text, speaker in self.sentences:
            start = max(round(start, 3), at)
            at = round(max(end, start + 0.001), 3)
            yield Sentence(start, at, *(_CONTROLS.sub(" ", s).strip() for s in (text, speaker)))

    @property
    def tiers(self) -> dict[str, list[Sentence]]:
        """The sentences of each speaker."""
        tiers: dict[str, list[Sentence]] = {}
        for sentence in self:
            tiers.setdefault(sentence.speaker, []).append(sentence)
        return tiers or {"": []}

    @property
    def relative_audio(self) -> str:
        return Path(os.path.relpath(self.audio.absolute(), self.folder.absolute())).as_posix()


def sentences_of(transcript: Transcript, offset: float = 0) -> list[Sentence]:
    """Cut a transcript at full stops, pauses and changes of speaker. `offset` is added to times."""
    text, sentences = TimedText(transcript), []
    words = text.words
    first = 0
    for index, ((word, part), following) in enumerate(pairwise([*words, None])):  # type: ignore[misc]
        whole = text.part(words[first][1].first, part.past)
        if following:
            pause = following[0].start - word.end
            is_paused = pause >= _PAUSE or (pause > 0 and whole.end - whole.start >= _LONG)
            is_whole = ends_sentence(text.of(whole)) or following[0].speaker != word.speaker
            if not (is_paused or is_whole):
                continue
        times = offset + whole.start, offset + whole.end
        sentences.append(Sentence(*times, text.of(whole), word.speaker or ""))
        first = index + 1
    return sentences


def as_elan(annotation: Annotation) -> str:
    import pympi

    document = pympi.Eaf(author="asrkit")
    document.adocument["DATE"] = _NO_DATE
    document.remove_tier("default")
    audio, kind = annotation.audio.absolute(), mimetypes.guess_type(annotation.audio.name)[0]
    document.add_linked_file(audio.as_uri(), f"./{annotation.relative_audio}", kind or "audio/*")
    for speaker, sentences in annotation.tiers.items():
        document.add_tier(tier := speaker or TIER, part=speaker or None)
        for start, end, text, _ in sentences:
            document.add_annotation(tier, round(1000 * start), round(1000 * end), text)
    document.properties = [("lastUsedAnnotationId", document.maxaid)]  # ELAN numbers on from it
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{pympi.Elan.to_string(document)}'


def as_textgrid(annotation: Annotation) -> str:
    import pympi

    grid = pympi.TextGrid(xmax=max([annotation.seconds, *(each.end for each in annotation)]))
    for speaker, sentences in annotation.tiers.items():
        tier = grid.add_tier(_for_praat(speaker or TIER).replace('"', "'"))
        for start, end, text, _ in sentences:
            tier.add_interval(start, end, _for_praat(text), check=False)
    with tempfile.TemporaryDirectory() as folder:  # pympi writes only to a path
        grid.to_file(path := Path(folder, "grid"))
        return path.read_text(encoding="utf-8")


def _for_praat(text: str) -> str:
    return text.replace("\\", "\\bs")


def as_audacity_labels(annotation: Annotation) -> str:
    return "".join(
        f"{start:.6f}\t{end:.6f}\t{speaker and f'[{speaker}]: '}{text}\n"
        for start, end, text, speaker in annotation
    )


def as_cell(text: str) -> str:
    """Keep a spreadsheet from taking text for a formula."""
    return _FORMULA.sub("'", text)


def as_spreadsheet(annotation: Annotation) -> str:
    """A manifest. Excel needs the byte order mark, and would run a cell that starts with =."""
    width = 5 if any(annotation.tiers) else 4
    rows = csv.writer(file := io.StringIO())
    rows.writerow(["audio", "start", "end", "text", "speaker"][:width])
    audio = _FORMULA.sub("./", annotation.relative_audio)
    for start, end, *words in annotation:
        rows.writerow([audio, start, end, *(as_cell(each) for each in words)][:width])
    return "\ufeff" + file.getvalue()


EDITOR_FORMATS: dict[str, Callable[[Annotation], str]] = {
    "eaf": as_elan,
    "textgrid": as_textgrid,
    "audacity": as_audacity_labels,
    "csv": as_spreadsheet,
}
_EXTENSIONS = {"textgrid": "TextGrid", "audacity": "labels.txt"}


def extension_of(form: str) -> str:
    return _EXTENSIONS.get(form, form)
