"""Linguists' annotations: Praat's TextGrids, and ELAN's files."""

import io
import re
import struct
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pympi

from asrkit.errors import UserError
from asrkit.files import read_text
from asrkit.importing.cues import Cue, at_time
from asrkit.importing.trigraphs import without_trigraphs

_TIME_LINE = re.compile(
    r"^([ \t]*(?:(?:xmin|xmax|number|time) *= *)?)(-?\d+\.?\d*(?:[eE][-+]?\d+)?)[ \t]*$",
    re.MULTILINE,
)
# Praat's quotes first, since a line of a transcript may be a number or be empty.
_QUOTED = re.compile(r'("[^"]*")')
_CHRONOLOGICAL = '"Praat chronological TextGrid text file"'
_TOKEN = re.compile(r'(?:"[^"]*")+|!.*|\S+')  # a string, a comment or a number
_Interval = tuple[str, float, float, str]  # its tier, start, end and text


def read_textgrid(path: Path, problems: list[UserError]) -> list[Cue]:
    """Read a TextGrid in any of Praat's four forms. Tiers of points are left out."""
    content = path.read_bytes()
    try:
        if content.startswith(b"ooBinaryFile"):
            intervals = _intervals_by_tier(content)
        elif (text := read_text(path)).lstrip().startswith(_CHRONOLOGICAL):
            intervals = _intervals_by_time(text)
        else:
            intervals = _intervals_by_tier(_as_pympi_reads_it(text).encode())
    except (AttributeError, KeyError, StopIteration, TypeError, ValueError, struct.error):
        cure = "Open it in Praat, and save it again as a text file."
        raise UserError("is not a whole TextGrid", where=path, cure=cure) from None
    return [
        Cue(at_time(path, a), a, b, without_trigraphs(said), tier=without_trigraphs(tier).strip())
        for tier, a, b, said in intervals
    ]


def _intervals_by_tier(content: bytes) -> list[_Interval]:
    grid = pympi.TextGrid(xmax=0)
    grid.from_file(io.BytesIO(content), "utf-8")
    return [
        (tier.name, start, end, text)
        for tier in grid.tiers
        if tier.tier_type == "IntervalTier"
        for start, end, text in tier.intervals
    ]


def _intervals_by_time(text: str) -> list[_Interval]:
    """Parse a chronological TextGrid: its tiers, and then each interval or point."""
    tokens = (token for token in _TOKEN.findall(text) if not token.startswith("!"))

    def number() -> float:
        return max(float(next(tokens)), 0)

    def string() -> str:
        if not re.fullmatch(r'".*"', token := next(tokens), re.DOTALL):
            raise ValueError(token)
        return token[1:-1].replace('""', '"')

    _heading, _start, _end, tiers, intervals = string(), number(), number(), {}, []
    for index in range(int(number())):
        kind, name, _start, _end = string(), string(), number(), number()
        tiers[str(index + 1)] = kind, name
    for kind, name in map(tiers.__getitem__, tokens):
        if kind == "IntervalTier":
            intervals.append((name, number(), number(), string()))
        else:
            _time, _mark = number(), string()
    return intervals


def _as_pympi_reads_it(text: str) -> str:
    """Tidy a TextGrid for pympi, which counts empty lines and misreads -0.1 and 1e-05."""

    def plainly(number: re.Match[str]) -> str:
        return number[0] if number[2].isdigit() else f"{number[1]}{max(float(number[2]), 0):.9f}"

    parts = _QUOTED.split(text)
    parts[::2] = (_TIME_LINE.sub(plainly, part) for part in parts[::2])
    lines = [line for line in "".join(parts).split("\n") if line.strip()]
    return "\n".join([*lines[:2], "", *lines[2:]])


def read_elan(path: Path, problems: list[UserError]) -> list[Cue]:
    """Read an ELAN file. A dependent tier has its parent's times, and perhaps its participant."""
    try:
        document = pympi.Eaf(str(path), suppress_version_warning=True)
        # The time of the medium at which the annotations' clock starts
        origins = {int(each.get("TIME_ORIGIN", 0)) for each in document.media_descriptors}
        if len(origins) > 1:
            origins = _origins_of_audio(document, path) or origins
        tiers = {name: [*_stretches(document, name)] for name in document.tiers}
        speakers = {name: _participant(document, name) for name in document.tiers}
    except Exception as error:  # pympi raises nothing narrower
        cause = f"is not a whole ELAN file ({error})"
        raise UserError(cause, where=path, cure="Open it in ELAN, and save it again.") from None
    if len(origins) > 1:
        cure = "In ELAN, link only the recording that is beside it."
        raise UserError("its media start at different times", where=path, cure=cure)
    origin = sum(origins)
    return [
        Cue(
            at_time(path, a / 1000),
            (origin + a) / 1000,
            (origin + b) / 1000,
            text,
            speakers[name],
            name,
        )
        for name, stretches in tiers.items()
        for a, b, text in stretches
    ]


def _origins_of_audio(document: Any, path: Path) -> set[int]:
    """Return the time origins of the media beside the file, and of audio before video."""
    beside = [
        each
        for each in document.media_descriptors
        if path.with_name(each["MEDIA_URL"].rpartition("/")[2]).exists()
    ]
    audio = [each for each in beside if each.get("MIME_TYPE", "").startswith("audio")]
    return {int(each.get("TIME_ORIGIN", 0)) for each in audio or beside}


def _participant(document: Any, tier: str) -> str:
    attributes = document.get_parameters_for_tier(tier)
    own, parent = attributes.get("PARTICIPANT", "").strip(), attributes.get("PARENT_REF")
    return own or (_participant(document, parent) if parent else "")


def _stretches(document: Any, tier: str) -> Iterator[tuple[int, int, str]]:
    """Yield a tier's stretches, in milliseconds. Annotations with no time between are joined."""
    aligned, referring = document.tiers[tier][:2]
    texts = defaultdict(list)
    for name, annotation in aligned.items():
        texts[_slots(document, name)].append(annotation[2])
    for name, annotation in referring.items():
        texts[_slots(document, name)].append(annotation[1])
    following = {first: (last, words) for (first, last), words in texts.items()}
    for (first, last), words in texts.items():
        if (start := document.timeslots[first]) is not None:
            while document.timeslots[last] is None:
                last, more = following.pop(last)
                words = [*words, *more]
            yield start, document.timeslots[last], " ".join(words)


def _slots(document: Any, annotation: str) -> tuple[str, str]:
    aligned, referring = document.tiers[document.annotations[annotation]][:2]
    if annotation in aligned:
        return aligned[annotation][:2]
    return _slots(document, referring[annotation][0])
