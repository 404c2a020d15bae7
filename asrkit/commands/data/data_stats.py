"""Describe a data directory: how much speech it has, by whom, and in what words."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asrkit.audio.survey import survey
from asrkit.commands.outputs import Outputs
from asrkit.config import Settings, option, positional
from asrkit.formats.datadir import DataDir
from asrkit.formats.inspection import read_data_tables
from asrkit.formats.tables import normalize_text
from asrkit.stored.normalization import NO_NFC


@dataclass(frozen=True)
class Arguments:
    data_dir: Path = positional("The data directory to describe.")
    json: bool = option(False, "Print JSON instead of a table.")


OPTIONS = (Arguments,)
OUTPUTS: Outputs = {}


def run(settings: Settings) -> None:
    arguments = settings.get(Arguments)
    data = read_data_tables(arguments.data_dir)
    counts = {"utterances": len(data), "speakers": len(set(data.speakers.values()))}
    stats = counts | _of_audio(data) | _of_text(data)
    if arguments.json:
        print(json.dumps(stats, ensure_ascii=False))
        return
    for name, value in stats.items():
        shown = " ".join(map(str, value)) if isinstance(value, list) else value
        print(f"{name.replace('_', ' '):20} {'unknown' if shown is None else shown}".rstrip())


def _of_audio(data: DataDir) -> dict[str, Any]:
    seconds, rates = list(map(float, data.tables.get("utt2dur", {}).values())), []
    if "wav.scp" in data.tables:
        audio = survey(data)
        audio.raise_problems()
        seconds, rates = list(audio.seconds.values()), sorted(audio.rates)
    amounts = {
        "hours": sum(seconds) / 3600,
        "seconds": sum(seconds),
        "shortest_seconds": min(seconds, default=0),
        "longest_seconds": max(seconds, default=0),
    }
    rounded = {name: round(amount, 3) if seconds else None for name, amount in amounts.items()}
    return {**rounded, "sample_rates": rates}


def _of_text(data: DataDir) -> dict[str, Any]:
    """Count transcripts, words and characters. A space is not a character."""
    texts = [
        normalize_text(text, NO_NFC not in data.normalization)
        for text in data.tables.get("text", {}).values()
    ]
    words = [word for text in texts for word in text.split()]
    characters = "".join(words)
    return {
        "transcripts": len(texts),
        "empty_transcripts": texts.count(""),
        "words": len(words),
        "distinct_words": len(set(words)),
        "characters": len(characters),
        "distinct_characters": len(set(characters)),
        "alphabet": "".join(sorted(set(characters))),
        "normalization": list(data.normalization),
    }
