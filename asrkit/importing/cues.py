"""Cues: stretches of a recording with their words, as subtitles and tiers give them."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Cue:
    """Times are in seconds. `origin` is where it is listed, and `recording` is STM's file name."""

    origin: str
    start: float
    end: float
    text: str
    speaker: str = ""
    tier: str = ""
    channel: int | None = None
    recording: str = ""


def at_time(path: Path, seconds: float) -> str:
    """Say where a cue is, in a format whose line numbers mean nothing to its users."""
    return f"{path} at {seconds:g} s"
