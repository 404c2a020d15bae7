"""Manifests: a row for each utterance, as spreadsheets, NeMo and Common Voice write them."""

import logging
import os
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asrkit.config import option
from asrkit.errors import UserError, collecting, raise_together, some
from asrkit.importing.clips import Clip, Imported, absolute, require_forward, tabulate
from asrkit.importing.records import Records, column_key, read_records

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
    "channel": "channel channel_selector channel_id",
    "language": "language lang locale language_code source_lang",
}
_AUDIO_FOLDERS = ("", "clips", "wavs", "wav", "audio")
_OMITTED_EXTENSIONS = ("", ".wav", ".flac", ".mp3")
_TIME = re.compile(r"(?:(?:(\d{1,4}):)?(\d{1,4}):)?(\d+\.?\d*(?:[eE][-+]?\d+)?|\.\d+)")
_CHANNELS = {"a": 0, "b": 1, "l": 0, "r": 1, "left": 0, "right": 1}
_ALL_CHANNELS = ("", "none", "average", "mono", "stereo", "both", "mix")
_KEPT_AS_TEXT = re.compile(r"^'(?=[=+\-@])")  # so that a spreadsheet takes it for no formula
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
    channel_column: str | None = option(None, "The column of audio channels, counted from 0.")
    language_column: str = option(
        "none", "The column of languages, for utt2lang; auto finds it by its name."
    )
    audio_dir: Path | None = option(
        None, "The folder at which relative paths of audio files start."
    )
    split: str | None = option(None, "The split to take from a folder of shards, such as train.")
    allow_commands: bool = option(
        False, "Run the shell commands that a wav.scp or Lhotse's manifests give for audio."
    )

    def given(self, role: str) -> str | None:
        name: str | None = getattr(self, f"{role}_column", None)
        return None if (role, name) == ("language", "auto") else name

    def names(self, role: str) -> list[str]:
        given = self.given(role)
        return [column_key(name) for name in ([given] if given else _USUAL_COLUMNS[role].split())]

    def audio_among(self, columns: Iterable[str]) -> bool:
        """Whether a column holds audio files. The `recording` of Lhotse's cuts is no path."""
        return bool({*self.names("audio")} & {*map(column_key, columns)} - {"recording"})


def read_rows(path: Path, options: ManifestOptions) -> Records:
    audio_names = options.names("audio")
    numbered = (options.audio_column or "").isdigit()
    records = read_records(path, None if numbered else lambda n: column_key(n) in audio_names)
    if not records.rows:
        raise_together(records.problems, "rows that cannot be read")
        raise UserError("lists no utterances", where=path)
    return records


def read_manifest(path: Path, records: Records, options: ManifestOptions) -> Imported:
    columns = choose_columns(records.columns, options, path)
    if (name := columns.get("channel")) and not options.channel_column:
        cells = [row[name] for _, row in records.rows if row.get(name)]
        if cells and not any(map(_is_channel, cells)):
            logger.warning("%s: '%s' is ignored, since it names no channels of audio", path, name)
            del columns["channel"]
    folders, clips, problems = folders_beside(path, options), [], records.problems
    for where, row in records.rows:
        with collecting(problems, where):
            clips.append(clip_of({role: row.get(n) for role, n in columns.items()}, folders, where))
    return tabulate(clips, problems)


def choose_columns(
    present: Sequence[str], options: ManifestOptions, path: Path, without: Collection[str] = ()
) -> dict[str, str]:
    """Return the column for each role that has one."""
    keys, chosen = [column_key(name) for name in present], {}
    listing = f"It has {some(present, 20)}."
    for role in (role for role in _USUAL_COLUMNS if role not in without):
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


def folders_beside(manifest: Path, options: ManifestOptions) -> list[Path]:
    if options.audio_dir:
        return [options.audio_dir]
    return [*(manifest.parent / name for name in _AUDIO_FOLDERS), Path()]


def as_text(cell: Any, role: str) -> str:
    if type(cell) in (int, float):
        return str(cell)
    if cell is not None and not isinstance(cell, str):
        raise UserError(f"'{role}' must be text or a number")
    if cell and re.search(r"[\x00\ud800-\udfff]", cell):
        raise UserError(f"'{role}' holds an escape that is no character")
    return (cell or "").strip()


def clip_of(row: Mapping[str, Any], folders: Sequence[Path], origin: str) -> Clip:
    """Make a clip from a row's cells, which are given by role."""
    channel = _channel(row.get("channel"))
    cells = {role: as_text(cell, role) for role, cell in row.items() if role != "channel"}
    if not cells["audio"]:
        raise UserError("no audio file is given")
    start, end, duration = (_seconds(cells.get(n, "")) for n in ("start", "end", "duration"))
    if end is not None and start is None and "start" in cells:
        raise UserError("it has an end and no start", cure="Give both, or neither.")
    start = start or 0.0
    if end is None and duration is not None:
        end = start + duration
    if end is not None:
        require_forward(start, end)
    speaker = _KEPT_AS_TEXT.sub("", cells.get("speaker", ""))
    if _CLIENT_ID.fullmatch(speaker):
        speaker = speaker[:16]  # Common Voice's hash would fill every line of every table
    audio = find_audio(cells["audio"], folders)
    text, name = _KEPT_AS_TEXT.sub("", cells.get("text", "")), cells.get("id", "")
    language = cells.get("language", "")
    return Clip(origin, audio, text, speaker, name, start, end, channel, language=language)


def _channel(cell: Any) -> int | None:
    if isinstance(cell, list) and len(cell) == 1:
        cell = cell[0]
    word = "" if cell is None else str(cell).strip().lower()
    with suppress(ValueError):
        if (number := float(word)) >= -1 and number.is_integer():
            return None if number == -1 else int(number)
    if word not in (*_CHANNELS, *_ALL_CHANNELS):
        cause = f"'{cell}' is not one channel, such as 0, 1, A, B, left or right"
        raise UserError(cause, cure="With --channel-column none, all are averaged.")
    return _CHANNELS.get(word)


def _is_channel(cell: Any) -> bool:
    try:
        _channel(cell)
    except UserError:
        return isinstance(cell, list)
    return True


def _seconds(cell: str) -> float | None:
    if cell in ("", "-1"):
        return None
    time = _TIME.fullmatch(cell.replace(",", "."))
    if not time or float(time[3]) > 1e9:
        raise UserError(f"'{cell}' is not a time such as 83.5 or 0:01:23.5")
    return 3600 * int(time[1] or 0) + 60 * int(time[2] or 0) + float(time[3])


def find_audio(written: str, folders: Sequence[Path]) -> Path:
    """Return the first file that the path may mean, or else its plainest reading."""
    found = filter(os.path.isfile, _readings(written, folders))
    return absolute(next(found, folders[0] / written))


def _readings(written: str, folders: Sequence[Path]) -> Iterator[Path]:
    from_windows = os.path.expanduser(written.replace("\\", "/"))
    accents = [unicodedata.normalize(form, from_windows) for form in ("NFC", "NFD")]
    for extension in _OMITTED_EXTENSIONS:
        for spelling in dict.fromkeys([written, from_windows, *accents]):
            for folder in folders:
                yield folder / (spelling + extension)
