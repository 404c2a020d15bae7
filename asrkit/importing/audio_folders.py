"""Folders of audio files, with their transcripts beside them or without any."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from asrkit.errors import UserError, some
from asrkit.files import read_text
from asrkit.formats.tables import read_table
from asrkit.importing.clips import Clip, Imported, absolute, tabulate

logger = logging.getLogger(__name__)

# Some of these cannot be read. They are listed so that they are named, and not passed over.
_AUDIO = ".wav .flac .mp3 .ogg .oga .opus .sph .aif .aiff .au .caf .w64 .m4a .aac .wma .amr .webm"
_MANIFESTS = (".csv", ".tsv", ".jsonl")


def read_audio_folder(folder: Path, with_text: bool, with_speakers: bool) -> Imported:
    """The folders in which the files first part ways are their speakers."""
    files = list(_visible_files(folder, set()))
    recordings = [path for path in files if path.suffix.lower() in _AUDIO.split()]
    if not recordings:
        raise UserError("holds no audio files, and no wav.scp", where=folder)
    speakers = _speakers(recordings) if with_speakers else {}
    sidecars = _sidecars(files) if with_text else {}
    listed = _librispeech_transcripts(files) if with_text else {}
    clips, problems = [], []
    for path in recordings:
        sidecar = sidecars.get(path.with_suffix("")) or sidecars.get(path)
        try:
            text = read_text(sidecar) if sidecar else listed.get(path.with_suffix(""), "")
            origin = repr(path.name) if not path.name.isprintable() else path.name
            clips.append(Clip(origin, absolute(path), text, speakers.get(path, "")))
        except UserError as error:
            problems.append(error)
    manifests = [path for path in files if path.suffix.lower() in _MANIFESTS]
    if with_text and manifests and not any(clip.text for clip in clips):
        logger.warning("if the transcripts are in %s, import that file instead", some(manifests))
    return tabulate(clips, problems)


def _visible_files(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Follows links, each folder once. macOS leaves a hidden `._x.wav` beside each `x.wav`."""
    seen.add(folder.resolve())
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if not path.is_dir():
            yield path
        elif path.resolve() not in seen:
            yield from _visible_files(path, seen)


def _speakers(recordings: Sequence[Path]) -> Mapping[Path, str]:
    depth = len(Path(os.path.commonpath([path.parent for path in recordings])).parts)
    speakers = {path: path.parts[depth] for path in recordings if len(path.parts) > depth + 1}
    if speakers:
        logger.info("the speakers are the folders: %s", some(sorted(set(speakers.values()))))
    return speakers


def _sidecars(files: Sequence[Path]) -> dict[Path, Path]:
    return {path.with_suffix(""): path for path in files if path.suffix.lower() in (".txt", ".lab")}


def _librispeech_transcripts(files: Sequence[Path]) -> dict[Path, str]:
    tables = (path for path in files if path.name.endswith(".trans.txt"))
    return {path.parent / key: text for path in tables for key, text in read_table(path).items()}
