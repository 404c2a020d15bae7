"""Files that give a recording's words with their times, and the choice among their tiers."""

import importlib
import logging
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from asrkit.config import option
from asrkit.errors import UserError, some
from asrkit.importing.cues import Cue
from asrkit.stored.drafts import origins_file

logger = logging.getLogger(__name__)

# By extension. Of several files for one recording the first here is taken, as it can say the most.
_READERS = {
    "eaf": ("tiers", "read_elan"),
    "textgrid": ("tiers", "read_textgrid"),
    "stm": ("stm", "read_stm"),
    "vtt": ("subtitles", "read_srt"),
    "ass": ("subtitles", "read_ass"),
    "ssa": ("subtitles", "read_ass"),
    "srt": ("subtitles", "read_srt"),
    "csv": ("sheets", "read_sheet"),
}
FORMATS = list(_READERS)
_NAMES_NO_SPEAKER = re.compile(
    r"(default|text|tier|words?|phones?|speech|silences|ort\w*(-\w+)?|tx|trs|trans(cri\w+)?|ipus?"
    r"|(utterance|utt|sentence|phrase|segment|subtitle|annotation|label)s?)?[\W\d_]*",
    re.IGNORECASE,
)
# A diariser's labels, which start afresh in each recording
_NUMBERED_SPEAKER = re.compile(r"(speaker|spkr?|s)?[ _-]?\d\d?|speaker[ _-][a-z]", re.IGNORECASE)


@dataclass(frozen=True)
class AnnotationOptions:
    """Subtitles and tiers"""

    annotations: str | None = option(
        None, "Which transcripts beside the audio to take, by how their names end: srt, en.vtt, en."
    )
    tier: str | None = option(
        None, "The tiers of TextGrid or ELAN, or styles of ASS, to take, as in Ann,Bob or 'tx@*'."
    )

    @property
    def tier_patterns(self) -> list[str]:
        return [name.strip() for name in (self.tier or "").split(",") if name.strip()]


def format_of(path: Path) -> str | None:
    extension = path.name.rpartition(".")[2].lower()
    if extension == "csv" and not origins_file(path).exists():
        return None  # a manifest
    return extension if extension in _READERS and (path.suffix or extension == "stm") else None


def are_subtitles(path: Path) -> bool:
    """Whether a file's times and breaks were made for a screen, and not to mark speech."""
    return format_of(path) in ("vtt", "ass", "ssa", "srt")


def is_numbered(speaker: str) -> bool:
    """Whether a name such as SPEAKER_00 tells people apart only within its recording."""
    return bool(_NUMBERED_SPEAKER.fullmatch(speaker))


def read_cues(path: Path, problems: list[UserError]) -> list[Cue]:
    """Read the cues that have words, from every tier. A broken cue is added to `problems`."""
    module, reader = _READERS[format_of(path) or ""]
    read = getattr(importlib.import_module(f"asrkit.importing.{module}"), reader)
    try:
        return [cue for cue in read(path, problems) if cue.text.strip()]
    except OSError as error:
        raise UserError(f"cannot be read ({error.strerror})", where=path) from None


def choose_tiers(
    cues: Sequence[Cue], path: Path, patterns: Sequence[str], speaker: str
) -> list[Cue]:
    """Keep the cues of the chosen tiers. Tiers may be speakers or translations, so none is guessed.

    `speaker` is what else is known of the whole recording, and wins over a lone tier's name.
    """
    speakers = {cue.tier: cue.speaker for cue in cues if cue.tier}
    if not speakers:
        return list(cues)
    is_subtitles = format_of(path) in ("ass", "ssa")
    cure = "Name those with the transcript in --tier, with commas between, or all as '*'."
    if patterns:
        taken = {tier for tier in speakers if any(is_named(tier, each) for each in patterns)}
        if not taken:
            cause = f"has no words in a tier {some(patterns)}, but in {some(speakers, 20)}"
            raise UserError(cause, where=path, cure=cure)
    else:
        taken = set(speakers)
        are_people = len(set(filter(None, speakers.values()))) == len(speakers)
        if len(taken) > 1 and is_subtitles:
            logger.warning("%s: all styles are taken (see --tier): %s", path, some(speakers, 20))
        elif len(taken) > 1 and not are_people:
            raise UserError(f"has several tiers: {some(speakers, 20)}", where=path, cure=cure)
    chosen = [cue for cue in cues if cue.tier in taken]
    if is_subtitles or (speaker and len(taken) == 1):
        return chosen
    return [replace(cue, speaker=cue.speaker or _speaker_in(cue.tier, taken)) for cue in chosen]


def is_named(tier: str, pattern: str) -> bool:
    tier, pattern = (unicodedata.normalize("NFC", name).casefold() for name in (tier, pattern))
    return tier == pattern or fnmatchcase(tier, pattern)


def _speaker_in(tier: str, taken: set[str]) -> str:
    """Return the speaker in a tier's name, such as ELAN's `tx@Ann` or MFA's `Ann - words`."""
    name = tier.rpartition("@")[2].partition(" - ")[0]
    return "" if len(taken) == 1 and _NAMES_NO_SPEAKER.fullmatch(name) else name
