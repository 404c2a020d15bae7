"""Manifests: a row for each utterance, as spreadsheets, NeMo and Common Voice write them."""

import logging
import os
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asrkit.config import option
from asrkit.errors import UserError, raise_together, some
from asrkit.importing.clips import Clip, Imported, absolute, tabulate
from asrkit.importing.records import column_key, read_records

logger = logging.getLogger(__name__)

# For each role, the columns that fill it when no flag names one. The first that exists wins.
_USUAL_COLUMNS = {
    "audio": "audio_filepath audio_path audio_file audio_filename wav_path wav_file wav_filename "
    "audio wav path file_path file_name file clip recording",
    "text": "text sentence transcript transcription normalized_text words wrd",
    "speaker": "speaker speaker_id spk spk_id client_id speaker_name",
    "id": "utterance_id utt_id id",
    "start": "start start_time offset begin",
    "end": "end end_time stop",
    "duration": "duration",
}
_AUDIO_FOLDERS = ("", "clips", "wavs", "wav", "audio")
_OMITTED_EXTENSIONS = ("", ".wav", ".flac", ".mp3")
_TIME = re.compile(r"(?:(?:(\d{1,4}):)?(\d{1,4}):)?(\d+\.?\d*(?:[eE][-+]?\d+)?|\.\d+)")
_CLIENT_ID = re.compile(r"[0-9a-f]{128}")


@dataclass(frozen=True)
class ManifestOptions:
    """Manifests

    A column is given by its name, by its number if there is no header, or as `none`.
    """

    audio_column: str | None = option(None, "The column of audio files: its name or number.")
    text_column: str | None = option(None, "The column of transcripts.")
    speaker_column: str | None = option(
        None, "The column of speakers. With none, folders are not speakers either."
    )
    id_column: str | None = option(
        None, "The column of utterance ids; none makes them from file names."
    )
    start_column: str | None = option(None, "The column of start times within the audio files.")
    end_column: str | None = option(None, "The column of end times within the audio files.")
    audio_dir: Path | None = option(
        None, "The folder at which relative paths of audio files start."
    )

    def given(self, role: str) -> str | None:
        return getattr(self, f"{role}_column", None)

    def names(self, role: str) -> list[str]:
        given = self.given(role)
        return [column_key(name) for name in ([given] if given else _USUAL_COLUMNS[role].split())]


def read_manifest(path: Path, options: ManifestOptions) -> Imported:
    audio_names = options.names("audio")
    numbered = (options.audio_column or "").isdigit()
    records = read_records(path, None if numbered else lambda n: column_key(n) in audio_names)
    if not records.rows:
        raise_together(records.problems, "rows that cannot be read")
        raise UserError("lists no utterances", where=path)
    columns = _choose_columns(records.columns, options, path)
    folders = [options.audio_dir] if options.audio_dir else _folders_beside(path)
    clips, problems = [], records.problems
    for where, row in records.rows:
        try:
            cells = {role: _as_text(row.get(name), name, where) for role, name in columns.items()}
            clips.append(_clip(cells, folders, where))
        except UserError as error:
            problems.append(error)
    return tabulate(clips, problems)


def _choose_columns(present: Sequence[str], options: ManifestOptions, path: Path) -> dict[str, str]:
    keys, chosen = [column_key(name) for name in present], {}
    listing = f"It has {some(present, 20)}."
    for role in _USUAL_COLUMNS:
        given = options.given(role)
        key = next((key for key in options.names(role) if key in keys), None)
        if key is None:
            if role == "audio" or given not in (None, "none"):
                cause = f"has no column '{given}'" if given else "has no column of audio files"
                raise UserError(cause, where=path, cure=f"{listing} Give --{role}-column.")
        elif keys.count(key) > 1:
            raise UserError(f"has two columns named '{key}'", where=path, cure="Rename one.")
        else:
            chosen[role] = present[keys.index(key)]
    if "start" not in chosen:
        chosen.pop("duration", None)  # it is then the file's own, rounded
    if "text" not in chosen and not options.text_column and len(present) > len(chosen):
        logger.warning("%s: no transcripts are found. %s Give --text-column.", path, listing)
    logger.info("%s: %s", path, ", ".join(f"{role} from '{name}'" for role, name in chosen.items()))
    return chosen


def _folders_beside(manifest: Path) -> list[Path]:
    return [*(manifest.parent / name for name in _AUDIO_FOLDERS), Path()]


def _as_text(cell: Any, column: str, where: str) -> str:
    if cell is not None and not isinstance(cell, str):
        raise UserError(f"'{column}' must be text or a number", where=where)
    if cell and re.search(r"[\x00\ud800-\udfff]", cell):
        raise UserError(f"'{column}' holds an escape that is no character", where=where)
    return (cell or "").strip()


def _clip(cells: Mapping[str, str], folders: Sequence[Path], where: str) -> Clip:
    if not cells["audio"]:
        raise UserError("no audio file is given", where=where)
    start, end, duration = (_seconds(cells.get(n, ""), where) for n in ("start", "end", "duration"))
    if end is not None and start is None and "start" in cells:
        raise UserError("it has an end and no start", where=where, cure="Give both, or neither.")
    start = start or 0.0
    if end is None and duration is not None:
        end = start + duration
    if end is not None and round(end, 6) <= round(start, 6):
        raise UserError(f"it runs from {start:g} to {end:g} s", where=where, cure="End it later.")
    speaker = cells.get("speaker", "")
    if _CLIENT_ID.fullmatch(speaker):
        speaker = speaker[:16]  # Common Voice's hash would fill every line of every table
    audio = find_audio(cells["audio"], folders)
    return Clip(where, audio, cells.get("text", ""), speaker, cells.get("id", ""), start, end)


def _seconds(cell: str, where: str) -> float | None:
    if cell in ("", "-1"):
        return None
    time = _TIME.fullmatch(cell.replace(",", "."))
    if not time or float(time[3]) > 1e9:
        raise UserError(f"'{cell}' is not a time such as 83.5 or 0:01:23.5", where=where)
    return 3600 * int(time[1] or 0) + 60 * int(time[2] or 0) + float(time[3])


def find_audio(written: str, folders: Sequence[Path]) -> Path:
    """The first file that the path may mean or, for the error to name, its plainest reading."""
    found = filter(os.path.isfile, _readings(written, folders))
    return absolute(next(found, folders[0] / written))


def _readings(written: str, folders: Sequence[Path]) -> Iterator[Path]:
    from_windows = os.path.expanduser(written.replace("\\", "/"))
    accents = [unicodedata.normalize(form, from_windows) for form in ("NFC", "NFD")]
    for extension in _OMITTED_EXTENSIONS:
        for spelling in dict.fromkeys([written, from_windows, *accents]):
            for folder in folders:
                yield folder / (spelling + extension)
