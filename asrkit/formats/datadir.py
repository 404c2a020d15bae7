"""Kaldi data directories."""

import math
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from asrkit.errors import UserError
from asrkit.formats.tables import read_table, read_transcripts, require_same_keys, write_table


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


@dataclass(frozen=True)
class DataDir:
    recordings: dict[str, str]
    segments: dict[str, Segment]
    speakers: dict[str, str]
    transcripts: dict[str, str] | None

    @classmethod
    def read(cls, directory: Path) -> "DataDir":
        listing = directory / "wav.scp"
        recordings = read_table(listing)
        segments = {name: Segment(name) for name in recordings}
        if (directory / "segments").exists():
            listing = directory / "segments"
            segments = {
                name: parse_segment(line, recordings, f"{listing}: {name}")
                for name, line in read_table(listing).items()
            }
        if not segments:
            raise UserError("lists no utterances", where=listing)
        speakers, transcripts = read_labels(directory, listing, segments)
        return cls(recordings, segments, speakers, transcripts)


def read_labels(
    directory: Path, listing: Path, utterances: Mapping[str, object]
) -> tuple[dict[str, str], dict[str, str] | None]:
    """Read `utt2spk` and `text`, where they exist, for the utterances that `listing` holds."""
    speakers, transcripts = {name: name for name in utterances}, None
    if (directory / "utt2spk").exists():
        speakers = read_table(directory / "utt2spk")
        require_same_keys({listing: utterances, directory / "utt2spk": speakers})
    if (directory / "text").exists():
        transcripts = read_transcripts(directory / "text")
        require_same_keys({listing: utterances, directory / "text": transcripts})
    return {name: speaker or name for name, speaker in speakers.items()}, transcripts


def write_labels(
    directory: Path, speakers: Mapping[str, str], transcripts: Mapping[str, str] | None
) -> None:
    """Write `utt2spk`, `spk2utt` and, given transcripts, `text`."""
    write_table(directory / "utt2spk", speakers)
    write_table(directory / "spk2utt", spk2utt_of(speakers))
    if transcripts is not None:
        write_table(directory / "text", transcripts)


def spk2utt_of(speakers: Mapping[str, str]) -> dict[str, str]:
    return {name: " ".join(ids) for name, ids in group_by(sorted(speakers), speakers).items()}


def group_by(utterances: Iterable[str], owner: Mapping[str, str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for utterance in utterances:
        groups[owner[utterance]].append(utterance)
    return dict(groups)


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
