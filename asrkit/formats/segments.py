"""The lines of Kaldi's `segments`: where in its recording an utterance lies."""

import math
from collections.abc import Container
from dataclasses import dataclass

from asrkit.errors import UserError


@dataclass(frozen=True)
class Segment:
    """Where an utterance lies, in seconds. With no end it runs to the end of its recording."""

    recording: str
    start: float = 0.0
    end: float | None = None

    def __str__(self) -> str:
        end = "-1" if self.end is None else format_seconds(self.end)
        return f"{self.recording} {format_seconds(self.start)} {end}"

    def seconds(self, recording_seconds: float) -> float:
        return min(self.end or math.inf, recording_seconds) - self.start


def format_seconds(seconds: float) -> str:
    return f"{seconds:.6f}".rstrip("0").rstrip(".")


def parse_segment(line: str, recordings: Container[str], where: object) -> Segment:
    try:
        recording, start_text, end_text = line.split()
        start, end = float(start_text), float(end_text)
    except ValueError:
        cause = f"expected '<recording> <start> <end>' in seconds, not '{line}'"
        raise UserError(cause, where=where) from None
    if recording not in recordings:
        raise UserError(f"its recording '{recording}' is not in wav.scp", where=where)
    if not (0 <= start < math.inf and (end == -1 or start < end < math.inf)):
        cure = "Give a start of 0 or more, and a later end or -1."
        raise UserError(f"it runs from {start_text} to {end_text}", where=where, cure=cure)
    return Segment(recording, start, None if end == -1 else end)
