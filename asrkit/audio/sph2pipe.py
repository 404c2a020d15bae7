"""Entries of wav.scp that call sph2pipe. They are understood, which saves a process for each."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from asrkit.audio.decoders import Decoder
from asrkit.errors import UserError

_COMMAND = re.compile(
    r"(?:[\w./-]*/)?sph2pipe(?: +(?:-f +(?:wav|rif)|-p|-c +(?P<channel>[12])))+"
    r" +(?P<file>[\w./][\w@%+=:,./-]*) *\|"
)


def converted_by(entry: str) -> tuple[Path, int | None] | None:
    """Return the file and any channel (from 1) of an entry that only calls sph2pipe."""
    if not (command := _COMMAND.fullmatch(entry)):
        return None
    return Path(command["file"]), int(command["channel"]) if command["channel"] else None


class OneChannel:
    """A decoder of one of another's channels, which count from 1."""

    channels = 1

    def __init__(self, decoder: Decoder, channel: int) -> None:
        if channel > decoder.channels:
            raise UserError(f"channel {channel} is asked for, and there is only {decoder.channels}")
        self._decoder, self._column = decoder, slice(channel - 1, channel)
        self.rate, self.can_seek = decoder.rate, decoder.can_seek
        self.missing, self.tracks = decoder.missing, decoder.tracks

    def blocks(self, start: int = 0, stop: int | None = None) -> Iterator[np.ndarray]:
        return (block[:, self._column] for block in self._decoder.blocks(start, stop))

    def count(self) -> int:
        return self._decoder.count()

    def close(self) -> None:
        self._decoder.close()
