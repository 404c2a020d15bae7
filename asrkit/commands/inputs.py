"""The files that an option stands for, so that no output takes the place of one.

Every option that names a path is an input, unless the command lists it in `OUTPUTS`. Its `INPUTS`
may say that an option stands for other files than `as_found` gives.
"""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from asrkit.config import Settings
from asrkit.files import stream_lines
from asrkit.formats.datadir import FEATURE_TABLES, table_files
from asrkit.provenance.guard import Input, Listed
from asrkit.provenance.wav_commands import files_named
from asrkit.stored.model_json import ESPNET2_FILES, FILE_NAME, WEIGHTS_NAME
from asrkit.stored.normalization import NORMALIZATION
from asrkit.stored.pack import MANIFEST

Inputs = dict[str, Callable[[Path, Settings], Iterable[Input]]]  # by the option's name
_RESULT = re.compile(r"snapshot\..+|log|(model|score|data)\.json|(hyp|ref)\.txt")
_PLACE_IN_ARCHIVE = re.compile(r":\d+(\[.*\])?$")
_MANIFESTS = (".csv", ".tsv", ".jsonl", ".json", ".gz", ".parquet", ".tar")


def as_found(path: Path, settings: Settings) -> Iterator[Input]:
    """Yield the files of whatever is at the path: a model, a data directory, a folder, a file."""
    if not os.path.isdir(path):
        yield from _file(path)
    elif descriptions := [
        p for n in (MANIFEST, "config.json", *ESPNET2_FILES) if (p := path / n).is_file()
    ]:
        yield from descriptions
        yield Listed(_files_under(path))
    elif table_files(path):
        yield from (path / NORMALIZATION, *tables_but((), path))
    else:
        yield from (file for file in _files_under(path) if _RESULT.fullmatch(file.name))
        yield Listed(_recordings_under(path))


def without_features(directory: Path, settings: Settings) -> Iterator[Input]:
    """A data directory whose features are not read, and so may be made again in it."""
    return tables_but(FEATURE_TABLES, directory)


def tables_but(names: Collection[str], directory: Path) -> Iterator[Input]:
    tables = (table for table in table_files(directory) if table.name not in names)
    return (each for table in tables for each in _file(table))


def is_manifest(path: Path) -> bool:
    return path.suffix.lower() in _MANIFESTS and os.path.isfile(path)


def speech_source(path: Path, settings: Settings) -> Iterator[Input]:
    """What `transcribe` and `data import` take, which may be a manifest too."""
    if is_manifest(path) and path.suffix.lower() not in (".parquet", ".tar"):  # which hold audio
        yield from (path, Listed(_audio_in_manifest(path, settings)))
    elif os.path.isdir(path) and not (path / "wav.scp").exists():
        yield Listed(_recordings_under(path))
    else:
        yield from as_found(path, settings)


def not_read(path: Path, settings: Settings) -> list[Input]:
    """A folder in which other inputs' files are only looked up."""
    return []


def _file(path: Path) -> Iterator[Input]:
    yield path
    if not os.path.isfile(path):  # a pipe can be read only once
        return
    if WEIGHTS_NAME.fullmatch(path.name):
        yield path.with_name(FILE_NAME)
    elif path.suffix == ".scp":
        entries = ("".join(line.split(maxsplit=1)[1:]) for line in stream_lines(path))
        yield Listed(_files_in(entries))
    elif path.suffix == ".json":
        yield Listed(_files_in(_features_in(path)))


def _files_in(entries: Iterable[str]) -> Iterator[Path]:
    """Yield the files that entries of a .scp name. Any word of a shell command may be one."""
    last = None
    for entry in (_PLACE_IN_ARCHIVE.sub("", each.strip()) for each in entries):
        if entry != last:
            yield from map(Path, files_named(entry))
        last = entry


def _features_in(data_json: Path) -> Iterator[str]:
    from asrkit.formats.data_json import read_data_json  # slow to import, as are those below

    yield from (utterance.features for utterance in read_data_json(data_json))


def _audio_in_manifest(path: Path, settings: Settings) -> Iterator[Path]:
    from asrkit.importing.annotations import AnnotationOptions
    from asrkit.importing.manifests import ManifestOptions
    from asrkit.importing.sources import SourceReader

    options = replace(settings.get(ManifestOptions), text_column="none")
    reader = SourceReader(options, AnnotationOptions(), None, Path())
    yield from _files_in(reader.read(path).data.recordings.values())


def _recordings_under(folder: Path) -> Iterator[Path]:
    from asrkit.importing.folder_contents import recordings_among, visible_files

    for recordings in recordings_among([*visible_files(folder)]):
        yield from recordings


def _files_under(folder: Path) -> Iterator[Path]:
    return (Path(root, name) for root, _, names in os.walk(folder) for name in names)
