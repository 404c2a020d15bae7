"""Take some of a data directory's utterances: those that pass every filter, then --count of them.

All of Kaldi's tables come along, features included.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from asrkit.config import Settings, option, positional
from asrkit.errors import UserError
from asrkit.features.survey import durations
from asrkit.formats.ark import read_matrix
from asrkit.formats.data_tables import DataTables, require_another_directory
from asrkit.formats.datadir import group_by
from asrkit.formats.inspection import read_data_tables
from asrkit.formats.partition import shuffled, spread
from asrkit.formats.tables import normalize_text, scan_table
from asrkit.text.tokenizers import Tokenizer, UnitOptions


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    data_dir: Path = positional("The directory to take from.")
    out_dir: Path = positional("The directory to write.")
    count: int | None = option(None, "How many utterances to take.", at_least=1)
    pick: Literal["random", "first", "last", "spread", "shortest", "speakers"] = option(
        "random", "Which: spread is evenly by id, and speakers is whole speakers at random."
    )
    per_speaker: bool = option(False, "Take up to --count of each speaker's.")
    seed: int = option(1, "Of the random choices.")

    def __post_init__(self) -> None:
        require_another_directory(self.out_dir, self.data_dir)
        if self.per_speaker and (self.count is None or self.pick == "speakers"):
            raise UserError("--per-speaker needs --count, and another --pick than speakers")


@dataclass(frozen=True)
class Filters:
    """Filters"""

    utt_list: Path | None = option(None, "Only the utterances that start this file's lines.")
    spk_list: Path | None = option(None, "Only the speakers that start this file's lines.")
    exclude: bool = option(False, "Leave out what those two list, instead.")
    min_seconds: float | None = option(None, "The shortest audio to keep.")
    max_seconds: float | None = option(None, "The longest.")
    min_frames: int | None = option(None, "The fewest frames of features to keep.")
    max_frames: int | None = option(None, "The most.")
    min_tokens: int | None = option(None, "The shortest transcript to keep, in --units.")
    max_tokens: int | None = option(None, "The longest.")


OPTIONS = (Arguments, Filters, UnitOptions)


def run(settings: Settings) -> None:
    arguments = settings.get(Arguments)
    tokenizer = settings.get(UnitOptions).build()
    data = _filter(read_data_tables(arguments.data_dir), settings.get(Filters), tokenizer)
    if not data:
        raise UserError("no utterance passes the filters", where=arguments.data_dir)
    if arguments.count:
        data = data.keep(_pick(data, arguments.count, arguments))
    data.write(arguments.out_dir)


def _filter(data: DataTables, filters: Filters, tokenizer: Tokenizer) -> DataTables:
    if filters.utt_list:
        listed = scan_table(filters.utt_list)[0]
        data = data.keep(name for name in data.speakers if (name in listed) != filters.exclude)
    if filters.spk_list:
        listed = scan_table(filters.spk_list)[0]
        data = data.keep(
            n for n, who in data.speakers.items() if (who in listed) != filters.exclude
        )
    data = _within(data, durations, filters.min_seconds, filters.max_seconds)
    data = _within(data, _frames, filters.min_frames, filters.max_frames)
    return _within(data, partial(_tokens, tokenizer), filters.min_tokens, filters.max_tokens)


def _within(
    data: DataTables,
    measure: Callable[[DataTables], Mapping[str, float]],
    least: float | None,
    most: float | None,
) -> DataTables:
    if least is None and most is None:
        return data
    least, most = least or 0, math.inf if most is None else most
    return data.keep(name for name, size in measure(data).items() if least <= size <= most)


def _frames(data: DataTables) -> Mapping[str, float]:
    if "utt2num_frames" in data.tables:
        return {name: float(count) for name, count in data.tables["utt2num_frames"].items()}
    if "feats.scp" not in data.tables:
        raise UserError("there is no feats.scp to count frames in", cure="Filter by seconds.")
    return {name: len(read_matrix(place)) for name, place in data.tables["feats.scp"].items()}


def _tokens(tokenizer: Tokenizer, data: DataTables) -> Mapping[str, float]:
    if "text" not in data.tables:
        raise UserError("there is no text to count tokens in")
    return {
        n: len(tokenizer.split(normalize_text(text))) for n, text in data.tables["text"].items()
    }


def _pick(data: DataTables, count: int, arguments: Arguments) -> list[str]:
    if count > len(data) and not arguments.per_speaker:
        raise UserError(
            f"has {len(data)} utterances to take, not {count}", where=arguments.data_dir
        )
    ordered = _in_order(data, arguments)
    by_speaker = group_by(ordered, data.speakers)
    if arguments.pick == "speakers":
        taken: list[str] = []
        for speaker in shuffled(by_speaker, arguments.seed):
            taken += by_speaker[speaker] if len(taken) < count else []
        return taken
    groups = by_speaker.values() if arguments.per_speaker else [ordered]
    spreads = arguments.pick == "spread"
    return [n for names in groups for n in (spread(names, count) if spreads else names[:count])]


def _in_order(data: DataTables, arguments: Arguments) -> list[str]:
    if arguments.pick == "random":
        return shuffled(data.speakers, arguments.seed)
    if arguments.pick == "shortest":
        lengths = _frames(data) if "feats.scp" in data.tables else durations(data)
        return sorted(sorted(lengths), key=lengths.__getitem__)
    return sorted(data.speakers, reverse=arguments.pick == "last")
