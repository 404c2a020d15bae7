"""The layout of SRT and WebVTT: blocks of an id, a line of times and the text.

Files that were edited by hand lose and gain empty lines, so the lines of times divide the file.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from asrkit.errors import UserError
from asrkit.files import read_text
from asrkit.importing.cues import Cue

_EXAMPLE = "00:01:23,500 --> 00:01:25,000"
_TIME = r"(?:(\d{1,9}):)?(\d\d?):(\d\d?)[.,](\d+)"
_ARROW = r"[-–—]+\s*>"
_TIMES = re.compile(rf"\s*{_TIME}\s*{_ARROW}\s*{_TIME}(?![\d:])")
# No speech is written so, wherever the line stands
_SURELY_TIMES = re.compile(
    rf"\s*(?:-?{_TIME}(?:\s*{_ARROW}|\W+{_TIME})|\S*\s*{_ARROW}\s*-?{_TIME}|\d+:\d+:[\d:]+\s*-->)"
)
_PERHAPS_TIMES = re.compile(rf"\s*(?:-?\d+:[\d:.,]+\s*{_ARROW}|-?\d+:\d+:\d|{_TIME}\W*$)")
_NO_CUE = re.compile(r"\s*(?:NOTE|STYLE|REGION|WEBVTT)\b")
_ADJACENT_LINES = re.compile(r"\S[^\S\n]*\n[^\S\n]*\S")


class _Line(NamedTuple):
    """A line that is not empty."""

    number: int
    text: str
    follows_gap: bool

    @property
    def as_id(self) -> int | None:
        return int(self.text) if re.fullmatch(r"\d{1,9}", self.text) else None


def read_blocks(path: Path, problems: list[UserError]) -> Iterator[Cue]:
    """Yield each cue with its markup. Text without good times is a problem, and joins no other."""
    lines = _lines(read_text(path))
    is_webvtt = bool(lines) and lines[0].text.startswith("WEBVTT")
    timed = [index for index, line in enumerate(lines) if _SURELY_TIMES.match(line.text)]
    if lines and not (timed or is_webvtt):
        raise UserError(f"has no times such as {_EXAMPLE}", where=path)
    own_id = None
    for at, following in pairwise([-1, *timed, len(lines)]):
        body, next_id = lines[at + 1 : following], None
        if following < len(lines) and body and _is_id(body[-1], lines[following]):
            next_id = body.pop().as_id
        if at < 0:
            lost = _lost_before_first_cue(body, is_webvtt)
        else:
            lost = _lost_after_cue(body, own_id, next_id)
            if times := _times(lines[at].text):
                text = "\n".join(line.text for line in body[: len(body) - len(lost)])
                yield Cue(f"{path}:{lines[at].number}", *times, text)
            else:
                problems.append(_untimed([lines[at]], path))
        if lost:
            problems.append(_untimed(lost, path))
        own_id = next_id


def _lines(content: str) -> list[_Line]:
    """List the lines, without WebVTT's notes and styles. The file may be double-spaced."""
    lines, gap, is_note = list[_Line](), 0, False
    max_spacing = 0 if _ADJACENT_LINES.search(content) else 1
    for number, text in enumerate(map(str.strip, content.split("\n")), 1):
        if not text:
            gap += 1
            continue
        follows_gap, gap = gap > max_spacing, 0
        if follows_gap or _SURELY_TIMES.match(text):
            is_note = bool(lines and _NO_CUE.match(text))
        if not is_note:
            lines.append(_Line(number, text, follows_gap))
    return lines


def _is_id(line: _Line, times: _Line) -> bool:
    """Whether a line is an id. Two must hold: a gap before it, none after it, it is a number."""
    return line.follows_gap + (not times.follows_gap) + (line.as_id is not None) >= 2


def _lost_before_first_cue(lines: list[_Line], is_webvtt: bool) -> list[_Line]:
    """Return the lines of a cue without times before the first one, but no header or title."""
    for index, line in enumerate(lines):
        if _starts_cue(line) or (is_webvtt and index and line.follows_gap):
            return lines[index:]
    return []


def _lost_after_cue(lines: list[_Line], own_id: int | None, next_id: int | None) -> list[_Line]:
    """Return the lines from where a cue without times begins. A mere gap skips no id."""
    expected = None if own_id is None else own_id + 1
    is_complete = expected is not None and next_id == expected
    is_skipping = expected is not None and next_id not in (None, expected)
    for index, line in enumerate(lines):
        if not line.follows_gap:
            is_lost = index > 0 and is_skipping and line.as_id == expected
        elif is_complete:
            is_lost = bool(_PERHAPS_TIMES.match(line.text))
        else:
            is_lost = _starts_cue(line) or (index > 0 and (is_skipping or expected is None))
        if is_lost:
            return lines[index:]
    return []


def _starts_cue(line: _Line) -> bool:
    return line.as_id is not None or bool(_PERHAPS_TIMES.match(line.text))


def _times(line: str) -> tuple[float, float] | None:
    def seconds(hours: str, minutes: str, whole: str, fraction: str) -> float:
        return float(f"{3600 * int(hours or 0) + 60 * int(minutes) + int(whole)}.{fraction}")

    if not (times := _TIMES.match(line)):
        return None
    return seconds(*times.groups()[:4]), seconds(*times.groups()[4:])


def _untimed(lines: list[_Line], path: Path) -> UserError:
    for line in lines[:2]:
        if _SURELY_TIMES.match(line.text) or _PERHAPS_TIMES.match(line.text):
            return UserError(f"'{line.text}' is not like {_EXAMPLE}", where=f"{path}:{line.number}")
    cause = f"the cue '{' '.join(line.text for line in lines[:2])}' has no line of times"
    return UserError(cause, where=f"{path}:{lines[0].number}", cure=f"Add one, like {_EXAMPLE}.")
