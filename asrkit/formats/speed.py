"""Entries of wav.scp that change the speed of audio.

They are Kaldi's sox commands, so Kaldi can read them. Here they are understood rather than run,
which needs no sox and no process for each recording.
"""

import re
import shlex

FILE_WORD = r"[\w./][\w@%+=:,./-]*|(?:'[^']*'|\"'\")+"  # a path, as `shlex.quote` spells it
_SOX = re.compile(
    r"(?:(?P<command>.*\|) *sox -t wav -"
    rf"|sox +(?:-t wav +)?(?P<file>{FILE_WORD}))"
    r" +-t wav - speed (?P<speed>0\.[1-9]\d*|[1-9]\d*\.?\d*) *\|"
)


def entry_at_speed(entry: str, speed: float) -> str:
    if speed == 1:
        return entry
    source = f"{entry} sox -t wav -" if entry.endswith("|") else f"sox {shlex.quote(entry)}"
    return f"{source} -t wav - speed {speed:g} |"


def without_speed(entry: str) -> tuple[str, float]:
    """Split an entry of wav.scp into the entry of its audio and its speed factor."""
    if not (sox := _SOX.fullmatch(entry)):
        return entry, 1.0
    source = sox["command"] or shlex.split(sox["file"])[0]
    if sox["file"] and source.endswith("|"):  # a file's name never becomes a command
        return entry, 1.0
    source, speed = without_speed(source)
    return source, speed * float(sox["speed"])
