"""Entries of wav.scp that stand for a file: as it is, at another speed, or one track of it.

A speed is Kaldi's sox command and a track an ffmpeg command, so Kaldi and Lhotse can read them.
Here they are understood rather than run, which needs no sox, no ffmpeg and no process for each
recording, and lets a segment be read alone.
"""

import os
import re
import shlex
from collections.abc import Callable

from asrkit.provenance.wav_commands import member_in

_FILE_WORD = r"[\w./][\w@%+=:,./-]*|(?:'[^']*'|\"'\")+"  # a path, as `shlex.quote` spells it
_SOX = re.compile(
    r"(?:(?P<command>.*\|) *sox -t wav -"
    rf"|sox +(?:-t wav +)?(?P<file>{_FILE_WORD}))"
    r" +-t wav - speed (?P<speed>0\.[1-9]\d*|[1-9]\d*\.?\d*) *\|"
)
_BEFORE = "ffmpeg -nostdin -v error -i"
_AFTER = "-af aresample=async=1:first_pts=0 -f wav - |"  # the filter makes silence of gaps
_FFMPEG = re.compile(
    rf"{_BEFORE} (?P<file>{_FILE_WORD}) -map 0:a:(?P<track>\d{{1,4}}) {re.escape(_AFTER)}"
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


def entry_of_track(file: str, track: int) -> str:
    quoted = shlex.quote(os.path.join(".", file))  # so that it is no option or protocol
    return f"{_BEFORE} {quoted} -map 0:a:{track} {_AFTER}"


def track_in(entry: str) -> tuple[str, int] | None:
    """Return the file and the track that an entry extracts, or None for any other entry."""
    if not (command := _FFMPEG.fullmatch(entry)):
        return None
    return shlex.split(command["file"])[0], int(command["track"])


def is_command(entry: str) -> bool:
    """Whether the entry is a shell command, other than those for a speed and a track."""
    played = without_speed(entry)[0]
    return played.endswith("|") and not track_in(played)


def with_file(entry: str, locate: Callable[[str], str]) -> str:
    """Replace the path in an entry of wav.scp. A shell command stays as it is."""
    if is_command(entry):
        return entry
    played, speed = without_speed(entry)
    if member := member_in(played):
        return entry_at_speed(f"{locate(member[0])}:{member[1]}", speed)
    chosen = track_in(played)
    located = entry_of_track(locate(chosen[0]), chosen[1]) if chosen else locate(played)
    return entry_at_speed(located, speed)
