"""Telling what kind of source a path is, and reading it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from asrkit.errors import UserError, raise_together, some
from asrkit.files import read_text
from asrkit.formats.datadir import FEATURE_TABLES, SIDES
from asrkit.formats.inspection import Inspection
from asrkit.formats.wav_entries import is_command, with_file
from asrkit.importing.annotations import AnnotationOptions, format_of
from asrkit.importing.audio_folders import annotated_by, read_audio_folder
from asrkit.importing.clips import Imported, as_entry
from asrkit.importing.drafts import (
    FOR_MODELS_LABELS,
    UNTOUCHED,
    untouched_among,
    without_unchecked,
)
from asrkit.importing.folder_contents import recordings_among, visible_files
from asrkit.importing.labels import as_labels
from asrkit.importing.lhotse import MANIFEST_NAME, kind_of_manifest, read_lhotse
from asrkit.importing.manifests import ManifestOptions, find_audio, read_manifest, read_rows
from asrkit.importing.parquet import missing_shards, read_parquet, shards_of_split
from asrkit.importing.sentences import PauseFinder
from asrkit.importing.webdataset import is_shard, read_webdataset

_FOLDER_MANIFESTS = ("metadata.csv", "metadata.jsonl", "metadata.parquet", "validated.tsv")


@dataclass(frozen=True)
class SourceReader:
    """Imports any kind of source. `audio_dir` gets the audio of one that holds it inside.

    With `find_pauses`, subtitles' cues are joined into sentences and cut in pauses.
    """

    manifests: ManifestOptions
    annotations: AnnotationOptions
    channel: int | None
    audio_dir: Path
    find_pauses: PauseFinder | None = None

    @property
    def with_text(self) -> bool:
        return self.manifests.text_column != "none"

    def read(self, source: Path) -> Imported:
        return without_unchecked(self._read(source), source)

    def _read(self, source: Path) -> Imported:
        if not source.is_dir():
            return self._read_file(source)
        if (source / "wav.scp").exists():
            return self._read_data_directory(source)
        for manifest in (source / name for name in _FOLDER_MANIFESTS):
            if manifest.exists():
                return self._read_file(manifest)
        return self._read_folder(source)

    def _read_file(self, path: Path) -> Imported:
        if path.suffix.lower() == ".parquet":
            return read_parquet([path], self.manifests, self.audio_dir, [])
        if is_shard(path):
            return read_webdataset([path], self.manifests, [])
        if self.with_text and untouched_among([path]):
            raise UserError(f"it is {UNTOUCHED}", where=path, cure=FOR_MODELS_LABELS)
        if path.is_file() and (format_of(path) or _holds_labels(path)):
            files = annotated_by(path, [*visible_files(self.manifests.audio_dir or path.parent)])
            if len(files) == 1:
                cure = "Give them one name, or the folder of the audio as --audio-dir."
                raise UserError("its recording is not beside it", where=path, cure=cure)
            return self._read_recordings(files)
        records = read_rows(path, self.manifests)
        if kind_of_manifest(records) and not self.manifests.audio_among(records.columns):
            return read_lhotse(path, records, self.manifests, self.channel)
        return read_manifest(path, records, self.manifests)

    def _read_folder(self, folder: Path) -> Imported:
        """Import a folder's recordings, or else its shards or Lhotse's manifests."""
        files = list(visible_files(folder))
        shards = [path for path in files if path.suffix.lower() == ".parquet"]
        tars = [*filter(is_shard, files)]
        manifests = [path for path in files if MANIFEST_NAME.fullmatch(path.name)]
        if recordings_among(files)[0]:
            imported = self._read_recordings(files)
            has_text = imported.problems or any((imported.data.transcripts or {}).values())
            if has_text or not self.with_text or not (shards or manifests):
                return imported
        if shards:
            shards = shards_of_split(shards, folder, self.manifests.split)
            return read_parquet(shards, self.manifests, self.audio_dir, missing_shards(shards))
        if tars and not manifests:
            tars = shards_of_split(tars, folder, self.manifests.split)
            return read_webdataset(tars, self.manifests, missing_shards(tars))
        manifests = [path for path in manifests if "cuts" in path.name] or manifests
        if len(manifests) > 1:
            cause = f"holds several of Lhotse's manifests: {some(p.name for p in manifests)}"
            raise UserError(cause, where=folder, cure="Import each by its own name.")
        if not manifests:
            raise UserError("holds no audio files, and no wav.scp", where=folder)
        return self._read_file(manifests[0])

    def _read_recordings(self, files: Sequence[Path]) -> Imported:
        with_speakers = self.manifests.speaker_column != "none"
        imported = read_audio_folder(
            files, self.annotations, self.with_text, with_speakers, self.find_pauses
        )
        if not self.manifests.allow_commands:  # which the origins of drafts may be
            imported = _without_commands(imported, files[0].parent)
        if self.manifests.channel_column != "none":
            return imported
        data = imported.data.with_tables({SIDES: None})
        return replace(imported, data=data.with_channels(dict.fromkeys(data.speakers)))

    def _read_data_directory(self, source: Path) -> Imported:
        """Import a data directory. Relative paths start at the recipe, often two levels up."""
        ignored = [*FEATURE_TABLES, "utt2dur", *([] if self.with_text else ["text"])]
        inspection = Inspection(source, ignored)
        raise_together(inspection.unreadable, f"{source} cannot be read")
        data, given = replace(inspection.usable(), frame_shift=""), self.manifests.audio_dir
        folders = [given] if given else [Path(), source, *source.resolve().parents[:2]]

        def located(name: str, entry: str) -> str:
            return with_file(entry, lambda file: as_entry(find_audio(file, folders), name))

        entries = {name: located(name, entry) for name, entry in data.recordings.items()}
        imported = Imported(data.with_tables({"wav.scp": entries}), {}, inspection.problems)
        if self.manifests.allow_commands:
            return imported
        return _without_commands(imported, source / "wav.scp")


def _holds_labels(path: Path) -> bool:
    return path.suffix.lower() == ".txt" and as_labels(read_text(path), path) is not None


def _without_commands(imported: Imported, source: Path) -> Imported:
    """Make a problem of wav.scp's shell commands, since the folder may be a stranger's."""
    data = imported.data
    commands = {n: e for n, e in data.recordings.items() if is_command(e)}
    if not commands:
        return imported
    name, entry = next(iter(commands.items()))
    problem = UserError(
        f"{len(commands)} of its recordings are shell commands, such as {name!r}: {entry[:200]!r}",
        where=source,
        cure="If you trust the file as you would a script, give --allow-commands true.",
    )
    kept = (name for name, each in data.segments.items() if each.recording not in commands)
    return Imported(data.keep(kept), {}, [problem, *imported.problems])
