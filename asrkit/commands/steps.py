"""What a command's outputs are made from, so that stale ones can be told."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from asrkit.config import Settings
from asrkit.config.settings import ConfigFiles
from asrkit.stored.made_from import Source
from asrkit.stored.model_json import FILE_NAME

LABELS = ("text", "utt2spk")


@dataclass(frozen=True)
class Step:
    """What a command's `Recorded` outputs are made from."""

    sources: Sequence[Source] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    outputs: Sequence[Path] | None = None  # in place of those, as for a folder that is claimed


def given_files(**paths: Path | None) -> list[Source]:
    return [Source(role, path) for role, path in paths.items() if path]


def table_sources(directory: Path, *names: str) -> list[Source]:
    return [Source(name, directory / name, "table") for name in names]


def audio_sources(directory: Path) -> list[Source]:
    tables = table_sources(directory, "segments", "reco2file_and_channel")
    return [Source("wav.scp", directory / "wav.scp", "scp"), *tables]


def labelled_audio_sources(directory: Path) -> list[Source]:
    return [*audio_sources(directory), *table_sources(directory, *LABELS)]


def training_source(role: str, directory: Path) -> Source:
    """The run that is in a directory. It stays the same one when it is resumed."""
    return Source(f"training of {role}", directory / FILE_NAME, "training")


def model_sources(role: str, weights: Path) -> list[Source]:
    return [Source(role, weights, "weights"), training_source(role, weights.parent)]


def config_sources(settings: Settings, binding: bool = True) -> list[Source]:
    paths = vars(settings.get(ConfigFiles))
    return [Source(name, path, "config", binding) for name, path in paths.items() if path]
