"""What a command's outputs are made from, so that stale ones can be told."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from asrkit.stored.made_from import Source

_AUDIO_TABLES = ("segments", "reco2file_and_channel")
LABELS = ("text", "utt2spk")


@dataclass(frozen=True)
class Step:
    """What a command's `Recorded` outputs are made from."""

    outputs: Sequence[Path] | None = None  # in place of those
    sources: Sequence[Source] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)


def given_files(**paths: Path | None) -> list[Source]:
    return [Source(role, path) for role, path in paths.items() if path]


def table_sources(directory: Path, *names: str) -> list[Source]:
    return [Source(name, directory / name, "table") for name in names]


def audio_sources(directory: Path) -> list[Source]:
    return [
        Source("wav.scp", directory / "wav.scp", "scp"),
        *table_sources(directory, *_AUDIO_TABLES),
    ]


def labelled_audio_sources(directory: Path) -> list[Source]:
    return [*audio_sources(directory), *table_sources(directory, *LABELS)]
