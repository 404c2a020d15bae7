"""What a folder holds: its recordings, and which of its other files belong to each."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from asrkit.errors import UserError
from asrkit.importing.annotations import format_of

_AUDIO = re.compile(
    r"\.(wav|flac|mp[23]|mpga|og[ga]|opus|spx|sph|wv[12]?|shn|aif[fc]?|au|caf|w64|rf64|m4[ab]|aac"
    r"|ac3|wma|amr|awb|3ga|web[ma]|mka|ape)",
    re.IGNORECASE,
)
_VIDEO = re.compile(r"\.(mp4|m4v|mov|mkv|avi|wmv|3g[p2]|flv|mpe?g|m2?ts|ogv|mxf)", re.IGNORECASE)
# Any other file that has a transcript beside it is tried as a recording.
_DOCUMENT = re.compile(
    r"\.(md|rst|pdf|docx?|odt|rtf|html?|xml|jsonl?|ya?ml|[ct]sv|xlsx?|jpe?g|png|gif|webp|pfsx|log"
    r"|bak|orig|py|sh|zip|gz|npy|pt|parquet|tar)",
    re.IGNORECASE,
)
_LABEL = re.compile(r"[^\W\d][\w-]*")  # such as the language in talk.en-GB.srt


def visible_files(folder: Path, seen: set[Path] | None = None) -> Iterator[Path]:
    """Yield the files under a folder, following links, but no hidden ones such as `._x.wav`."""
    seen = set() if seen is None else seen
    seen.add(folder.resolve())
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if not path.is_dir():
            yield path
        elif path.resolve() not in seen:
            yield from visible_files(path, seen)


def is_audio_extension(extension: str) -> bool:
    """Judge by its last part, since WebDataset has such extensions as `clean.flac`."""
    suffix = "." + extension.rpartition(".")[2]
    return bool(_AUDIO.fullmatch(suffix) or _VIDEO.fullmatch(suffix))


def is_transcript(path: Path) -> bool:
    return path.suffix.lower() in (".txt", ".lab") or format_of(path) is not None


def names_of(transcript: Path) -> Iterator[tuple[str, str]]:
    """Yield each name that a transcript's recording may have, longest first, with its label."""
    name, label = _nfc(transcript.stem), ""
    yield name, label
    if transcript.name.lower().endswith(".labels.txt"):  # Audacity's
        yield name.rpartition(".")[0], label
    while format_of(transcript) and (last := name.rpartition("."))[0] and _LABEL.fullmatch(last[2]):
        name, label = last[0], f"{last[2]}.{label}".rstrip(".")
        yield name, label


def recordings_among(files: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """Return the recordings, and the videos that yield to audio files of the same name."""
    transcribed = {(p.parent, name) for p in files if is_transcript(p) for name, _ in names_of(p)}
    audio = {path for path in files if _AUDIO.fullmatch(path.suffix)}
    videos = {path for path in files if _VIDEO.fullmatch(path.suffix)}
    audio_names = {path.with_suffix("") for path in audio}
    twins = {path for path in videos if path.with_suffix("") in audio_names}
    known_names = audio_names | {path.with_suffix("") for path in videos}
    others = {
        path
        for path in files
        if not (is_transcript(path) or _DOCUMENT.fullmatch(path.suffix))
        and path.with_suffix("") not in known_names
        and transcribed & {(path.parent, _nfc(path.stem)), (path.parent, _nfc(path.name))}
    }
    return sorted((audio | videos | others) - twins), sorted(twins)


def recordings_in(folder: Path) -> list[Path]:
    if recordings := recordings_among([*visible_files(folder)])[0]:
        return recordings
    raise UserError("holds no audio files", where=folder)


class RecordingsByName:
    def __init__(self, recordings: Sequence[Path]) -> None:
        self._beside: dict[tuple[Path, str], list[Path]] = defaultdict(list)
        self._anywhere: dict[str, list[Path]] = defaultdict(list)
        for path in recordings:
            for name in {_nfc(path.stem), _nfc(path.name)}:
                self._beside[path.parent, name].append(path)
                self._anywhere[name].append(path)

    def of_transcript(self, transcript: Path) -> tuple[list[Path], str]:
        """Return a transcript's recordings and label. Annotations may be in another folder."""
        for name, label in names_of(transcript):
            if found := self._beside.get((transcript.parent, name)):
                return found, label
        for name, label in names_of(transcript) if format_of(transcript) else ():
            if len(found := self._anywhere.get(name, [])) == 1:
                return found, label
        return [], ""

    def named(self, written: str, folder: Path) -> list[Path]:
        name = _nfc(PurePosixPath(written).name)
        return self._beside.get((folder, name)) or self._anywhere.get(name, [])


def _nfc(name: str) -> str:
    return unicodedata.normalize("NFC", name)
