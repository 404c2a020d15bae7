"""Finding the entries of wav.scp that are the same audio, whatever their names.

Files are told apart in steps, each dearer than the last and only for those that are still alike:
by their length, by a few samples, and by all of them. So only real copies are read whole.
"""

import hashlib
import io
import os
import re
from collections.abc import Callable, Collection, Container, Hashable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import soundfile

from asrkit.audio.reading import open_file
from asrkit.audio.sph2pipe import converted_by
from asrkit.errors import UserError
from asrkit.files import digest_of
from asrkit.formats.shards import is_there, open_audio
from asrkit.formats.wav_entries import track_in, without_speed
from asrkit.provenance.wav_commands import member_in, words_of

# Containers that are compared by their samples. Others are compared by their bytes.
_LOSSLESS = (b"RIFF", b"RF64", b"riff", b"fLaC", b"NIST", b"FORM", b"caff", b".snd")
_PROBE_SIZE = 256  # frames, or bytes
# Commands that write all of their input, at most in another format or at another sample rate
_CONVERSION = re.compile(
    r"(\S*/)?(cat \S+|sox .* -|flac( -[cdsF]+| --(decode|stdout|silent))* \S+"
    r"|ffmpeg( -(i|f|ar|ac|ab|acodec|c:a|v|loglevel) \S+| -(y|vn|nostdin|hide_banner))*"
    r" (-|pipe:1?))"
)


class Origin(NamedTuple):
    """What an entry plays: which audio, how much faster, and perhaps just one of its channels."""

    audio: Hashable
    speed: float
    channel: int | None


class _Entry(NamedTuple):
    files: tuple[str, ...]
    command: str  # without those files, unless the entry is simply the audio of one
    speed: float
    channel: int | None


def origins_of(entries: Iterable[str], sought: Collection[str]) -> dict[str, Origin]:
    """Return the origins of the `sought` entries, and of those others that have the same audio.

    No command is run. A file that cannot be read is known by its path alone.
    """
    parsed = {entry: _parse(entry) for entry in sought}
    sought_files = {file for each in parsed.values() for file in each.files}
    parsed |= {entry: _parse(entry) for entry in entries if entry not in parsed}
    first = _first_copies({file for each in parsed.values() for file in each.files}, sought_files)

    def audio_of(entry: _Entry) -> Hashable:
        return entry.command, *map(first.get, entry.files)

    wanted = {audio_of(parsed[entry]) for entry in sought}
    return {
        entry: Origin(audio, each.speed, each.channel)
        for entry, each in parsed.items()
        if (audio := audio_of(each)) in wanted
    }


def _parse(entry: str) -> _Entry:
    entry, speed = without_speed(entry)
    if not entry.endswith("|"):
        return _Entry((entry,), "", speed, None)
    if chosen := track_in(entry):
        file, track = chosen
        return _Entry((file,), f"track {track}" if track else "", speed, None)
    if conversion := converted_by(entry):
        path, side = conversion
        return _Entry((str(path),), "", speed, side - 1 if side else None)
    words = words_of(entry)
    programs = {0, *(place + 1 for place, word in enumerate(words) if word == "|")}
    files = {
        place: word
        for place, word in enumerate(words)
        if place not in programs and ("." in word or "/" in word) and os.path.isfile(word)
    }
    command = " ".join("FILE" if place in files else word for place, word in enumerate(words))
    converts = all(_CONVERSION.fullmatch(part.strip()) for part in command.split("|")[:-1])
    return _Entry((*files.values(),), "" if converts and len(files) == 1 else command, speed, None)


def _first_copies(files: Iterable[str], sought: Collection[str]) -> dict[str, str]:
    """Map each file that is sought, or is a link to one or a copy of one, to one name for all."""
    links = {group[0]: group for group in _grouped(files, _inode).values()}
    first = {name: name for name, group in links.items() if any(f in sought for f in group)}
    alike = _grouped(filter(is_there, first), partial(_probe, lengths=None))
    lengths = {probe[0] for probe in alike if isinstance(probe, tuple)}
    for name in links.keys() - first.keys():
        with suppress(OSError, UserError):
            if is_there(name) and (group := alike.get(_probe(name, lengths))):
                group.append(name)
    for group in alike.values():
        for copies in _grouped(group, _content).values() if group[1:] else ():
            first |= dict.fromkeys(copies, copies[0])
    return {link: one for name, one in first.items() for link in links[name]}


def _grouped(
    files: Iterable[str], describe: Callable[[str], Hashable]
) -> dict[Hashable, list[str]]:
    groups: dict[Hashable, list[str]] = {}
    for file in files:
        try:
            key = describe(file)
        except (OSError, UserError):  # whatever needs its audio will name it
            key = os.path.abspath(file)
        groups.setdefault(key, []).append(file)
    return groups


def _inode(file: str) -> Hashable:
    if member := member_in(file):
        return _inode(member[0]), member[1]
    status = os.stat(file)
    # Some network file systems give every file the number 0.
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(file)


def _probe(file: str, lengths: Container[Hashable] | None) -> tuple[Hashable, int | None]:
    """Return a file's length and a hash of its middle, unless `lengths` rule it out."""
    if (sound := _open_lossless(file)) is not None:
        with sound, suppress(soundfile.LibsndfileError):  # not every coding can seek
            length = sound.frames, sound.channels
            if lengths is not None and length not in lengths:
                return length, None
            sound.seek(sound.frames // 2)
            return length, hash(bytes(sound.buffer_read(_PROBE_SIZE, "float32")))
    with open_audio(file) as stream:
        stream.seek((size := stream.seek(0, os.SEEK_END)) // 2)
        return size, hash(stream.read(_PROBE_SIZE))


def _content(file: str) -> Hashable:
    if (sound := _open_lossless(file)) is not None:
        sound.close()
        with suppress(UserError), open_file(Path(file)) as decoder:
            digest, has_sound = hashlib.sha256(), False
            for block in decoder.blocks():
                digest.update(block.tobytes())
                has_sound = has_sound or bool(block.any())
            return digest.digest() if has_sound else file  # silence is a copy of nothing
    if member_in(file):
        return hashlib.sha256(open_audio(file).read()).hexdigest()
    return digest_of(Path(file))


def _open_lossless(file: str) -> soundfile.SoundFile | None:
    """Open a lossless file by its header alone, without the search for its real end."""
    with open_audio(file) as stream, suppress(soundfile.LibsndfileError):
        if stream.read(4) in _LOSSLESS:
            stream.seek(0)
            if isinstance(stream, io.BytesIO):
                return soundfile.SoundFile(io.BytesIO(stream.getvalue()))
            return soundfile.SoundFile(os.dup(stream.fileno()))  # which it closes, even if it fails
    return None
