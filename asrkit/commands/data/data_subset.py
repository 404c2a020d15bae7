"""Take some of a data directory's utterances: those that pass every filter, then --count of them.

All of Kaldi's tables come along, features included.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from asrkit.audio.survey import durations
from asrkit.commands.data.leaks import HeldOutOptions, without_held_out
from asrkit.commands.outputs import Outputs, data_directory
from asrkit.config import Settings, option, positional
from asrkit.errors import UserError
from asrkit.formats.ark import read_matrix
from asrkit.formats.datadir import DataDir, group_by, require_another_directory
from asrkit.formats.inspection import read_data_tables
from asrkit.formats.partition import shuffled, spread
from asrkit.formats.tables import normalize_text, scan_table
from asrkit.stored.normalization import NO_NFC
from asrkit.text.tokenizers import Tokenizer, UnitOptions


@dataclass(frozen=True)
class Arguments:
    data_dir: Path = positional("The data directory to take utterances from.")
    out_dir: Path = positional("The data directory to write.")
    count: int | None = option(None, "How many utterances to take.", at_least=1)
    pick: Literal["random", "first", "last", "spread", "shortest", "speakers"] = option(
        "random",
        "Which utterances --count takes: spread is evenly by id, and speakers is whole speakers "
        "at random.",
    )
    per_speaker: bool = option(False, "Take up to --count utterances of each speaker.")
    seed: int = option(1, "The random seed of --pick random and --pick speakers.")

    def __post_init__(self) -> None:
        require_another_directory(self.out_dir, self.data_dir)
        if self.per_speaker and (self.count is None or self.pick == "speakers"):
            raise UserError("--per-speaker needs --count, and another --pick than speakers")


@dataclass(frozen=True)
class Filters(HeldOutOptions):
    """Filters"""

    utt_list: Path | None = option(None, "Take only the utterances that start this file's lines.")
    spk_list: Path | None = option(None, "Take only the speakers that start this file's lines.")
    exclude: bool = option(
        False, "Leave out what --utt-list and --spk-list name, and take the rest."
    )
    min_seconds: float | None = option(None, "Leave out utterances shorter than so many seconds.")
    max_seconds: float | None = option(None, "Leave out utterances longer than so many seconds.")
    min_frames: int | None = option(None, "Leave out utterances with fewer frames of features.")
    max_frames: int | None = option(None, "Leave out utterances with more frames of features.")
    min_tokens: int | None = option(None, "Leave out transcripts with fewer tokens, in --units.")
    max_tokens: int | None = option(None, "Leave out transcripts with more tokens, in --units.")
    max_repeats: int | None = option(
        None, "Of utterances with the same transcript, take only so many, at random.", at_least=1
    )


OPTIONS = (Arguments, Filters, UnitOptions)
OUTPUTS: Outputs = {"out_dir": data_directory}


def run(settings: Settings) -> None:
    arguments, tokenizer = settings.get(Arguments), settings.get(UnitOptions).build()
    source, count, filters = arguments.data_dir, arguments.count, settings.get(Filters)
    data = _filter(without_held_out(read_data_tables(source), filters, source), filters, tokenizer)
    if not data:
        raise UserError("no utterance passes the filters", where=source)
    if count and count > len(data) and not arguments.per_speaker:
        raise UserError(f"has {len(data)} utterances to take, not {count}", where=source)
    (data.keep(_pick(data, count, arguments)) if count else data).write(arguments.out_dir)


def _filter(data: DataDir, filters: Filters, tokenizer: Tokenizer) -> DataDir:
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
    data = _within(data, partial(_tokens, tokenizer), filters.min_tokens, filters.max_tokens)
    return _without_repeats(data, filters.max_repeats) if filters.max_repeats else data


def _without_repeats(data: DataDir, max_repeats: int) -> DataDir:
    if data.transcripts is None:
        raise UserError("there is no text to count repeats in")
    texts = {name: normalize_text(text) for name, text in data.transcripts.items()}
    repeats = group_by(shuffled(texts, seed=1), texts).values()
    return data.keep(name for names in repeats for name in names[:max_repeats])


def _within(
    data: DataDir,
    measure: Callable[[DataDir], Mapping[str, float]],
    minimum: float | None,
    maximum: float | None,
) -> DataDir:
    if minimum is None and maximum is None:
        return data
    minimum, maximum = minimum or 0, math.inf if maximum is None else maximum
    return data.keep(name for name, size in measure(data).items() if minimum <= size <= maximum)


def _frames(data: DataDir) -> Mapping[str, float]:
    if "utt2num_frames" in data.tables:
        return {name: float(count) for name, count in data.tables["utt2num_frames"].items()}
    if "feats.scp" not in data.tables:
        raise UserError("there is no feats.scp to count frames in", cure="Filter by seconds.")
    return {name: len(read_matrix(place)) for name, place in data.tables["feats.scp"].items()}


def _tokens(tokenizer: Tokenizer, data: DataDir) -> Mapping[str, float]:
    if "text" not in data.tables:
        raise UserError("there is no text to count tokens in")
    return {
        n: len(tokenizer.split(normalize_text(text, NO_NFC not in data.normalization)))
        for n, text in data.tables["text"].items()
    }


def _pick(data: DataDir, count: int, picking: Arguments) -> list[str]:
    ordered = _in_order(data, picking)
    by_speaker = group_by(ordered, data.speakers)
    if picking.pick == "speakers":
        taken: list[str] = []
        for speaker in shuffled(by_speaker, picking.seed):
            taken += by_speaker[speaker] if len(taken) < count else []
        return taken
    groups = by_speaker.values() if picking.per_speaker else [ordered]
    spreads = picking.pick == "spread"
    return [n for names in groups for n in (spread(names, count) if spreads else names[:count])]


def _in_order(data: DataDir, picking: Arguments) -> list[str]:
    if picking.pick == "random":
        return shuffled(data.speakers, picking.seed)
    if picking.pick == "shortest":
        lengths = _frames(data) if "feats.scp" in data.tables else durations(data)
        return sorted(sorted(lengths), key=lengths.__getitem__)
    return sorted(data.speakers, reverse=picking.pick == "last")
