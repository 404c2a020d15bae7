"""NIST's segment time marks: `<file> <channel> <speaker> <start> <end> [<label>] <words>`."""

import re
from pathlib import Path

from asrkit.errors import UserError
from asrkit.files import read_text
from asrkit.formats.segments import nist_channels
from asrkit.importing.cues import Cue

_LINE = re.compile(
    r"(\S+)\s+(\S+)\s+(\S+)\s+(\d*\.?\d+)\.?\s+(\d*\.?\d+)\.?(?:\s+<[^\s>]*>)?(?:\s+(.*))?"
)
_ALTERNATIVES = re.compile(r"\{([^{}/]*)/[^{}]*\}")
_NOT_SPEECH = {"inter_segment_gap", "excluded_region", "ignore_time_segment_in_scoring"}


def read_stm(path: Path, problems: list[UserError]) -> list[Cue]:
    """Read an STM file. Of alternatives, as in `{ um / uh / @ }`, the first is taken."""
    rows = []
    for number, line in enumerate(map(str.strip, read_text(path).split("\n")), 1):
        if fields := _LINE.fullmatch(line) if not line.startswith(";;") else None:
            rows.append((f"{path}:{number}", *fields.groups("")))
        elif line and not line.startswith(";;"):
            cause = (
                f"expected '<file> <channel> <speaker> <start> <end> <words>', not '{line[:100]}'"
            )
            problems.append(UserError(cause, where=f"{path}:{number}"))
    channels, cues = nist_channels({row[2] for row in rows}), []
    for origin, recording, side, speaker, start, end, words in rows:
        if not _NOT_SPEECH & {speaker.lower(), words.lower()}:
            text = _ALTERNATIVES.sub(lambda first: first[1].replace("@", ""), words)
            times, channel = (float(start), float(end)), channels.get(side)
            cues.append(Cue(origin, *times, text, speaker, channel=channel, recording=recording))
    return cues
