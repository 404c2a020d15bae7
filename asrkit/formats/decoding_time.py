"""The line of a decoding job's log that tells how long it took, and for how much speech."""

import re
from pathlib import Path
from typing import NamedTuple

from asrkit.errors import UserError

_LINE = re.compile(rb"^decoded (\d+) utterances, (\d+) frames, in ([\d.]+) s$", re.MULTILINE)


class DecodingTime(NamedTuple):
    utterances: int
    frames: int
    seconds: float

    def __str__(self) -> str:
        return (
            f"decoded {self.utterances} utterances, {self.frames} frames, in {self.seconds:.3f} s"
        )

    @classmethod
    def in_logs(cls, directory: Path, pattern: str) -> "DecodingTime":
        """Add up the times in the logs of a decoding's jobs."""
        rows = []
        for log in sorted(directory.glob(pattern)):
            if not (line := _LINE.search(log.read_bytes())):
                raise UserError("this job did not finish decoding", where=log)
            rows.append((int(line[1]), int(line[2]), float(line[3])))
        if not rows:
            raise UserError(f"has no {pattern}", where=directory)
        return cls(*map(sum, zip(*rows, strict=True)))
