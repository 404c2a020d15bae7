"""The lines of Kaldi's `segments`: where in its recording an utterance lies."""

import math
from collections.abc import Collection, Container, Mapping
from dataclasses import dataclass

from asrkit.errors import UserError


@dataclass(frozen=True)
class Segment:
    """Where an utterance lies, in seconds. With no end it runs to the end of its recording.

    `channel` is Kaldi's fifth field, and counts from 0. `side` is the channel according to
    `reco2file_and_channel`, which wav.scp may already have taken out of the recording.
    """

    recording: str
    start: float = 0.0
    end: float | None = None
    channel: int | None = None
    side: int | None = None

    def __str__(self) -> str:
        end = "-1" if self.end is None else format_seconds(self.end)
        channel = "" if self.channel is None else f" {self.channel}"
        return f"{self.recording} {format_seconds(self.start)} {end}{channel}"

    def channel_among(self, channels: int, default: int | None = None) -> int | None:
        """Choose the segment's channel among so many, or None for their average."""
        if self.channel is not None:
            return self.channel
        if self.side is not None:
            return self.side if channels > 1 else 0
        return default

    def seconds(self, recording_seconds: float) -> float:
        return min(self.end or math.inf, recording_seconds) - self.start


def format_seconds(seconds: float) -> str:
    return f"{seconds:.6f}".rstrip("0").rstrip(".")


def parse_segment(line: str, recordings: Container[str], where: object) -> Segment:
    try:
        recording, start_text, end_text, *rest = line.split()
        start, end = float(start_text), float(end_text)
        (channel,) = map(int, rest or ["-1"])
    except ValueError:
        cause = (
            f"expected '<recording> <start> <end>' in seconds, and perhaps a channel, not '{line}'"
        )
        raise UserError(cause, where=where) from None
    if recording not in recordings:
        raise UserError(f"its recording '{recording}' is not in wav.scp", where=where)
    if not (0 <= start < math.inf and (end == -1 or start < end < math.inf)):
        cure = "Give a start of 0 or more, and a later end or -1."
        raise UserError(f"it runs from {start_text} to {end_text}", where=where, cure=cure)
    if channel < -1:
        raise UserError(f"its channel is {channel}", where=where, cure="Channels count from 0.")
    return Segment(recording, start, None if end == -1 else end, None if channel == -1 else channel)


def nist_channels(names: Collection[str]) -> dict[str, int]:
    """Number from 0 the channels that NIST's files call A and B, 1 and 2, or 0 and 1."""
    first = 0 if "0" in names else 1
    known = {str(first + n): n for n in range(64)} | {"A": 0, "B": 1, "a": 0, "b": 1}
    return {name: known[name] for name in names if name in known}


def sides_of(reco2file_and_channel: Mapping[str, str]) -> dict[str, int]:
    names = {key: "".join(line.split()[1:]) for key, line in reco2file_and_channel.items()}
    channels = nist_channels(set(names.values()))
    return {key: channels[name] for key, name in names.items() if name in channels}
