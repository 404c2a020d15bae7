"""Entering in a data directory's wav.scp which audio track of each video is meant."""

from contextlib import suppress
from pathlib import Path

from asrkit.audio.containers import may_have_tracks
from asrkit.audio.reading import open_file
from asrkit.audio.tracks import NoSuchTrack, TrackChoice
from asrkit.errors import UserError, collecting, raise_together
from asrkit.formats.datadir import DataDir
from asrkit.formats.wav_entries import entry_at_speed, entry_of_track, without_speed


def choose_tracks(data: DataDir, choice: TrackChoice) -> tuple[DataDir, list[UserError]]:
    """Enter each recording's track, and return the data and why any recording is left out."""
    entries, problems = {}, list[UserError]()
    for name, entry in data.recordings.items():
        with collecting(problems):
            entries[name] = _with_track(entry, choice)
    if problems:
        data = data.keep(name for name, each in data.segments.items() if each.recording in entries)
    if entries.items() <= data.recordings.items():
        return data, problems
    return data.with_tables({"wav.scp": entries}), problems


def with_tracks(data: DataDir, choice: TrackChoice) -> DataDir:
    """Enter the tracks that a command was asked for, if any. An entry's own track stays."""
    if choice:
        data, problems = choose_tracks(data, choice)
        raise_together(problems, "audio that cannot be used")
    return data


def _with_track(entry: str, choice: TrackChoice) -> str:
    """Return the entry for a file's chosen track. An unreadable file is named where it is used."""
    file, speed = without_speed(entry)
    if file.endswith("|") or not _may_have_tracks(path := Path(file)):
        return entry
    try:
        with open_file(path, track=choice) as decoder:
            tracks = decoder.tracks
    except NoSuchTrack:
        raise
    except UserError:
        return entry
    return entry_at_speed(entry_of_track(file, tracks[0].number), speed) if tracks[1:] else entry


def _may_have_tracks(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file():  # a pipe can be read only once
            with path.open("rb") as file:
                return may_have_tracks(file)
    return False
