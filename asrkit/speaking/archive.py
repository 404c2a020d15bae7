"""Saying takes into a folder, so that a later run makes only those that are missing."""

import hashlib
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import soundfile

from asrkit.audio.reading import read_audio
from asrkit.errors import UserError
from asrkit.files import atomic_write
from asrkit.speaking.recording import Studio
from asrkit.speaking.takes import Take

_MAX_GROUP_SIZE = 100  # takes; an interrupted job loses no more


@dataclass(frozen=True)
class Archive:
    """The audio files of some takes. Each is named by all that decides its sound."""

    directory: Path
    studio: Studio

    def file_of(self, take: Take) -> Path:
        voice = take.voice.name, take.voice.edition
        described = ascii((take.spoken, voice, take.tempo, take.seed, self.studio.edition))
        name = hashlib.sha256(described.encode()).hexdigest()[:24]
        return self.directory / "audio" / name[:2] / f"{name}.flac"

    def record(self, takes: Iterable[Take]) -> None:
        for group in in_groups(takes):
            with tempfile.TemporaryDirectory() as folder:
                lines, voice = [take.spoken for take in group], group[0].voice
                files = voice.say(lines, group[0].tempo, Path(folder))
                for take, said in zip(group, files, strict=True):
                    self._record(take, said)

    def _record(self, take: Take, said: Path) -> None:
        try:
            samples, rate = read_audio(said)
            if not samples.any():
                raise UserError("it is silent", cure="Take a voice of its language, or respell it.")
        except UserError as error:
            raise error.at(f"'{take.transcript}' as {take.voice.name} said it") from None
        recorded = self.studio.record(samples, rate, take.seed)
        with atomic_write(self.file_of(take)) as file:
            soundfile.write(file, recorded, self.studio.options.sample_rate, format="FLAC")


def in_groups(takes: Iterable[Take]) -> list[list[Take]]:
    """Group takes by voice and tempo, so that one start of a program can say each group."""
    alike = defaultdict(list)
    for take in takes:
        alike[take.voice, take.tempo].append(take)
    size = _MAX_GROUP_SIZE
    return [group[at : at + size] for group in alike.values() for at in range(0, len(group), size)]
