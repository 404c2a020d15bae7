"""Clips as manifests and folders describe them, and the tables that they become."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from asrkit.errors import UserError
from asrkit.formats.datadir import DataDir
from asrkit.formats.segments import Segment
from asrkit.formats.tables import normalize_text


@dataclass(frozen=True)
class Clip:
    """An utterance: all or part of the file at an absolute path. `origin` is where it is listed."""

    origin: str
    audio: Path
    text: str = ""
    speaker: str = ""
    id: str = ""
    start: float = 0.0
    end: float | None = None


@dataclass(frozen=True)
class Imported:
    """What a source gave, where each utterance is listed, and what is wrong with the rest."""

    data: DataDir
    origins: dict[str, str]
    problems: list[UserError]


def absolute(path: Path) -> Path:
    """A link to a file keeps its own name, which its utterance is named after."""
    return Path(os.path.realpath(path.parent), path.name)


def as_entry(path: Path, where: object) -> str:
    """Spell a path for wav.scp, unless it would be read back as a command or as another path."""
    entry = str(path)
    if re.search(r"[\x00-\x1f\ud800-\udfff\ufeff]|[|\s]$", entry):
        cause = f"the path {entry!r} cannot stand in wav.scp"
        cure = "Rename it: no control characters or bytes outside UTF-8, no final | or space."
        raise UserError(cause, where=where, cure=cure)
    return entry


def tabulate(clips: Iterable[Clip], problems: Iterable[UserError] = ()) -> Imported:
    """Give clips their ids. One that is listed twice counts once."""
    problems = list(problems)
    clips = _each_once(clips, problems)
    recordings = _name_recordings([clip.audio for clip in clips])
    segmented = any(clip.start or clip.end for clip in clips)
    taken = {clip.id for clip in clips}
    named = {
        clip.id or _unused(_name_clip(clip, recordings[clip.audio], segmented), taken): clip
        for clip in clips
    }
    tables = {
        "utt2spk": {name: clip.speaker or name for name, clip in named.items()},
        "text": {name: clip.text for name, clip in named.items()},
        "wav.scp": {name: str(clip.audio) for name, clip in named.items()},
    }
    if segmented:
        tables["wav.scp"] = {name: str(path) for path, name in recordings.items()}
        tables["segments"] = {
            name: str(Segment(recordings[clip.audio], clip.start, clip.end))
            for name, clip in named.items()
        }
    return Imported(DataDir(tables), {n: clip.origin for n, clip in named.items()}, problems)


def _each_once(clips: Iterable[Clip], problems: list[UserError]) -> list[Clip]:
    """Without either of two clips that contradict each other, since neither can be trusted."""
    first: dict[object, Clip] = {}
    disputed = set()
    for clip in clips:
        try:
            as_entry(clip.audio, clip.origin)
        except UserError as error:
            problems.append(error)
            continue
        text = normalize_text(clip.text, nfc=False)
        clip = replace(clip, text=text, speaker=_as_id(clip.speaker), id=_as_id(clip.id))
        key = clip.id or (clip.audio, clip.start, clip.end)
        earlier = first.setdefault(key, clip)
        if replace(earlier, origin=clip.origin) != clip:
            disputed.add(key)
            cause = f"'{clip.id or clip.audio.name}' is listed differently at {earlier.origin}"
            cure = "Keep one of the two" + (", or give --id-column none." if clip.id else ".")
            problems.append(UserError(cause, where=clip.origin, cure=cure))
    return [clip for key, clip in first.items() if key not in disputed]


def _as_id(text: str) -> str:
    """One printable word that can also be a file's name."""
    words = unicodedata.normalize("NFC", text).replace("/", "-").split()
    return "".join(c if c.isprintable() else "_" for c in "_".join(words))


def _name_recordings(paths: Sequence[Path]) -> dict[Path, str]:
    """By their files' names and, where those repeat, by their folders too."""
    paths = sorted(set(paths))
    stems = Counter(path.stem for path in paths)
    root = os.path.commonpath([path.parent for path in paths] or [Path()])
    taken: set[str] = set()
    names = {}
    for path in paths:
        folders = path.relative_to(root).parts[:-1] if stems[path.stem] > 1 else ()
        names[path] = _unused(_as_id("-".join([*folders, path.stem])) or "audio", taken)
    return names


def _name_clip(clip: Clip, recording: str, segmented: bool) -> str:
    """The speaker comes first, so that the tables sort as Kaldi wants them to."""
    has_speaker = not clip.speaker or re.match(re.escape(clip.speaker) + "[-_]", recording)
    name = recording if has_speaker else f"{clip.speaker}-{recording}"
    return f"{name}-{round(100 * clip.start):07}" if segmented else name


def _unused(name: str, taken: set[str]) -> str:
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}-{number}"
    taken.add(candidate)
    return candidate
