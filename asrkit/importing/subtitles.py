"""Subtitles: SubRip (SRT), WebVTT and SubStation Alpha (ASS, SSA)."""

import html
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from pathlib import Path

import pysubs2

from asrkit.errors import UserError
from asrkit.files import read_text
from asrkit.importing.cues import Cue, at_time

_TIMING = re.compile(r"\s*(?:-?\d[\d:.,]*\s*[-–—]+\s*>|\S+\s*-->\s*-?\d+:)")
_NO_CUE = re.compile(r"^\s*\n(?:NOTE|STYLE|REGION|WEBVTT)\b.*(?:\n.*\S.*)*", re.MULTILINE)
_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?\s([^<>]*)>")
# Other words in angle brackets, such as <noise>, are part of the transcript.
_MARKUP = re.compile(
    r"<rt>[^<]*|</?(?:[biuscv]|font|span|lang|ruby|rt)(?:[\s.][^<>]*)?>|<[\d:.]+>|\{\\[^{}]*\}"
    r"|[\u200e\u200f\u202a-\u202e]",
    re.IGNORECASE,
)
_LINE_BREAK = re.compile(r"\n|<br\s*/?>|\\N", re.IGNORECASE)
_CHANGE_OF_SPEAKER = re.compile(r"^(?:[-–—]+(?!\d)|>>+)\s*")
_TOUCHING_SECONDS = 0.1


def read_srt(path: Path, problems: list[UserError]) -> list[Cue]:
    """Also WebVTT. pysubs2 reads only the times, as it takes notes and cues' ids for speech."""
    text = read_text(path)
    lines, cues = text.split("\n"), []
    timings = [number for number, line in enumerate(lines) if _TIMING.match(line)]
    if not timings and text.strip() and not text.lstrip().startswith("WEBVTT"):
        raise UserError("has no times such as 00:01:23,500 --> 00:01:25,000", where=path)
    for at, following in pairwise([*timings, len(lines)]):
        origin, payload = f"{path}:{at + 1}", lines[at + 1 : following]
        if following < len(lines):
            payload = _without_next_id(payload)
        if (times := _times(lines[at])) is None:
            cause = f"'{lines[at].strip()}' is not like 00:01:23,500 --> 00:01:25,000"
            problems.append(UserError(cause, where=origin))
            continue
        said = _NO_CUE.sub("", "\n".join(payload))
        voices = {html.unescape(name).strip() for name in _VOICE.findall(said)}
        speaker = voices.pop() if len(voices) == 1 else ""
        cues.append(Cue(origin, *times, _plain(said), speaker))
    return _as_spoken(cues)


def read_ass(path: Path, problems: list[UserError]) -> list[Cue]:
    """A style is a tier, since signs, songs and translations have their own."""
    try:
        events = pysubs2.SSAFile.from_string(read_text(path)).get_text_events()
    except (pysubs2.exceptions.Pysubs2Error, ValueError, KeyError, IndexError) as error:
        raise UserError(f"is not SubStation Alpha ({error})", where=path) from None
    cues = []
    for event in events:
        start, end, text = event.start / 1000, event.end / 1000, _plain(event.plaintext)
        cues.append(Cue(at_time(path, start), start, end, text, event.name.strip(), event.style))
    cues.sort(key=lambda cue: cue.tier)
    return [cue for _, own in groupby(cues, lambda cue: cue.tier) for cue in _as_spoken([*own])]


def _times(line: str) -> tuple[float, float] | None:
    for form in ("srt", "vtt") if not line.lstrip().startswith("-") else ():
        for event in pysubs2.SSAFile.from_string(line, form):
            return event.start / 1000, event.end / 1000
    return None


def _without_next_id(lines: list[str]) -> list[str]:
    """An id follows an empty line, or comes just before its times; if not both, it is a number."""
    last = max((number for number, line in enumerate(lines) if line.strip()), default=None)
    if last is None:
        return lines
    is_apart, is_next_to_times = last > 0 and not lines[last - 1].strip(), last == len(lines) - 1
    is_number = lines[last].strip().isdigit()
    return lines[:last] if is_apart + is_next_to_times + is_number >= 2 else lines


def _plain(text: str) -> str:
    lines = (html.unescape(line).strip() for line in _LINE_BREAK.split(_MARKUP.sub("", text)))
    return "\n".join(
        filter(None, (" ".join(_CHANGE_OF_SPEAKER.sub("", line).split()) for line in lines))
    )


def _as_spoken(cues: Sequence[Cue]) -> list[Cue]:
    """Subtitles say when words are on the screen, which may be more than once, or for too long."""
    shown = sorted((cue for cue in cues if cue.text), key=lambda cue: cue.start)
    return _without_lingering(_without_repeats([*_joined(shown)]))


def _joined(cues: Sequence[Cue]) -> Iterator[Cue]:
    """Lines that are shown together may be cues of their own."""
    for _, same in groupby(cues, key=lambda cue: (cue.start, cue.end, cue.speaker)):
        together = list(same)
        yield replace(together[0], text="\n".join(dict.fromkeys(cue.text for cue in together)))


def _without_repeats(cues: list[Cue]) -> list[Cue]:
    """Rolling captions, such as YouTube's, begin with what the last cue ended with."""
    fresh = [_new_text(earlier, cue) for earlier, cue in pairwise(cues)]
    repeating = [text for text, cue in zip(fresh, cues[1:], strict=True) if text != cue.text]
    if not any(repeating) or 2 * len(repeating) <= len(fresh):  # speakers repeat themselves too
        return cues
    later = (replace(cue, text=text) for text, cue in zip(fresh, cues[1:], strict=True) if text)
    return [cues[0], *later]


def _new_text(earlier: Cue, cue: Cue) -> str:
    if cue.start <= earlier.end + _TOUCHING_SECONDS:
        lines, words = earlier.text.split("\n"), cue.text.split()
        for first in range(len(lines)):
            kept = " ".join(lines[first:]).split()
            if words[: len(kept)] == kept:
                return " ".join(words[len(kept) :])
    return cue.text


def _without_lingering(cues: list[Cue]) -> list[Cue]:
    """Where most cues stay on the screen into the next, their speech ends as that one begins."""
    lingering = [
        one.speaker == following.speaker and one.start < following.start < one.end
        for one, following in pairwise(cues)
    ]
    if sum(lingering) < 2 or 2 * sum(lingering) <= len(lingering):
        return cues
    pairs = zip(pairwise(cues), lingering, strict=True)
    return [*(replace(a, end=b.start) if lingers else a for (a, b), lingers in pairs), cues[-1]]
