"""Keeping dev and test speech out of every other set: by refusing it, or by leaving it out."""

import logging
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from asrkit.audio.overlap import locate, overlapping
from asrkit.config import option
from asrkit.errors import UserError, some
from asrkit.formats.datadir import SIDES, DataDir
from asrkit.formats.segments import parse_segment
from asrkit.formats.tables import read_table

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sets:
    """The data directories

    Those of one flag may share speech, as an oracle's set does with the training set.
    """

    train: tuple[Path, ...] = option(
        (), "The sets that are learnt from, with or without text.", repeatable=True
    )
    dev: tuple[Path, ...] = option(
        (), "The sets that choose a model and its settings.", repeatable=True
    )
    test: tuple[Path, ...] = option((), "The sets whose scores are reported.", repeatable=True)

    def __post_init__(self) -> None:
        if sum(map(bool, (self.train, self.dev, self.test))) < 2:
            raise UserError("give two or more of --train, --dev and --test")


@dataclass(frozen=True)
class HeldOutOptions:
    """Held-out speech"""

    apart_from: tuple[Path, ...] = option(
        (),
        "Leave out the utterances that share speech with these data directories.",
        repeatable=True,
    )


def require_no_leaks(sets: Sets) -> None:
    held_out = [*dict.fromkeys((*sets.test, *sets.dev))]
    learnt = [path for path in dict.fromkeys(sets.train) if path not in held_out]
    places = {path: _read_places(path) for path in (*held_out, *learnt)}
    _require_comparable(places)
    located = locate([places[path] for path in held_out], [places[path] for path in learnt])
    spans = dict(zip((*held_out, *learnt), located, strict=True))
    leaks = {
        (path, other): shared
        for path, other in (*product(sets.dev, sets.test), *product(sets.train, held_out))
        if (shared := overlapping(spans[path], spans[other]))
    }
    if leaks:
        lines = [f"{path}: {_describe(shared, other)}" for (path, other), shared in leaks.items()]
        first = next(iter(leaks))[0]
        others = [other for path, other in leaks if path == first]
        words = shlex.join(map(str, (first, "OUT_DIR", "--apart-from", *others)))
        cure = f"`asrkit data subset {words}` writes a set without them, to use in its place."
        raise UserError("\n  ".join(["held-out speech leaks into other sets:", *lines, cure]))


def without_held_out(data: DataDir, options: HeldOutOptions, source: Path) -> DataDir:
    if not options.apart_from:
        return data
    places = {path: _read_places(path) for path in options.apart_from}
    _require_comparable(places | {source: data})
    *held_out, spans = locate([*places.values()], [data])
    leaks = {
        path: shared
        for path, other in zip(places, held_out, strict=True)
        if (shared := overlapping(spans, other))
    }
    if not (kept := set(data.speakers).difference(*leaks.values())):
        cause = f"all of its {len(data)} utterances share speech with {some(leaks)}"
        raise UserError(cause, where=source, cure="Give each set recordings of its own.")
    for path, shared in leaks.items():
        warn_left_out(shared, source, path)
    return data.keep(kept) if leaks else data


def warn_left_out(shared: Mapping[str, str], source: Path, held_out: Path) -> None:
    logger.warning("left out of %s: %s", source, _describe(shared, held_out))


def _describe(shared: Mapping[str, str], held_out: Path) -> str:
    names = (n if n == other else f"{n} with {other}" for n, other in sorted(shared.items()))
    return f"{len(shared)} utterances share speech with {held_out} ({some(names, 3)})"


def _require_comparable(sets: Mapping[Path, DataDir]) -> None:
    """Refuse a mix of sets with and without audio, which would pass whatever they share."""
    without_audio = [path for path, data in sets.items() if "wav.scp" not in data.tables]
    if 0 < len(without_audio) < len(sets):
        raise UserError(
            f"{some(without_audio)} has no wav.scp, so its speech cannot be found in the others",
            cure="Give the data directory that its features were made from.",
        )


def _read_places(directory: Path) -> DataDir:
    """Read the tables that say where the speech is. Features stand in where there is no audio."""
    has_audio = (directory / "wav.scp").exists()
    if not has_audio and not (directory / "feats.scp").exists():
        raise UserError("is not a data directory: it has no wav.scp", where=directory)
    names = ("wav.scp", "segments", SIDES) if has_audio else ("feats.scp",)
    tables = {name: read_table(directory / name) for name in names if (directory / name).exists()}
    for name, line in tables.get("segments", {}).items():
        parse_segment(line, tables["wav.scp"], f"{directory}/segments: {name}")
    utterances = tables.get("segments", tables[names[0]])
    return DataDir(tables | {"utt2spk": {name: name for name in utterances}})
