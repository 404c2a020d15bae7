"""Divide a data directory into OUT_ROOT/train, dev and test, with no speaker in two of them.

Where there are too few speakers for that, it says so and divides by utterance. The copies of an
utterance, at any speed and under any id, go to one set.
"""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from asrkit.audio.overlap import Spans, copies_among, locate, overlapping
from asrkit.commands.data.leaks import HeldOutOptions, warn_left_out, without_held_out
from asrkit.commands.outputs import Output, Outputs, data_directory
from asrkit.commands.steps import Step, labelled_audio_sources
from asrkit.config import Settings, option, positional
from asrkit.errors import UserError
from asrkit.formats.datadir import ORIGINALS, DataDir, require_another_directory, table_files
from asrkit.formats.inspection import read_data_tables
from asrkit.formats.partition import divide, is_fair, linked_groups, links_by_value
from asrkit.importing.audio_folders import TO_SPLIT_BY_RECORDING
from asrkit.provenance.ledger import Ledger, current_stage

logger = logging.getLogger(__name__)
_USUAL_SHARE, _USUAL_LIMIT = 0.1, 3000
_SHARE_HELP = (
    f"The share of utterances for {{}}; {_USUAL_SHARE}, up to {_USUAL_LIMIT} of them, if not "
    "given. With 0 there is no such set."
)
Division = tuple[dict[str, list[str]], list[str]]  # the held-out sets, and train


@dataclass(frozen=True)
class Arguments(HeldOutOptions):
    data_dir: Path = positional("The data directory to divide.")
    out_root: Path = positional("The folder that gets the data directories train, dev and test.")
    dev: float | None = option(None, _SHARE_HELP.format("dev"), at_least=0, at_most=1)
    test: float | None = option(None, _SHARE_HELP.format("test"), at_least=0, at_most=1)
    by: Literal["auto", "speaker", "recording", "utterance"] = option(
        "auto", "What is never in two sets: auto is a speaker, if there are enough speakers."
    )
    seed: int = option(1, "The random seed. Another gives another division.")

    def __post_init__(self) -> None:
        for name in ("train", "dev", "test"):
            require_another_directory(self.out_root / name, self.data_dir)

    @property
    def held_out(self) -> dict[str, float | None]:
        """The share of each set that is asked for, or None for the usual share."""
        return {n: share for n, share in (("test", self.test), ("dev", self.dev)) if share != 0}


def _sets(root: Path, settings: Settings) -> Iterator[Output]:
    for name in ("train", *sorted(settings.get(Arguments).held_out)):
        yield from data_directory(root / name, settings)


OPTIONS = (Arguments,)
OUTPUTS: Outputs = {"out_root": _sets}


def step(settings: Settings, ledger: Ledger) -> Step | None:
    if current_stage() is None:
        return None
    return Step(labelled_audio_sources(settings.get(Arguments).data_dir))


def run(settings: Settings) -> None:
    options = settings.get(Arguments)
    source, root = options.data_dir, options.out_root
    data = without_held_out(read_data_tables(source), options, source)
    sizes = {name: _size(share, len(data)) for name, share in options.held_out.items()}
    if (held := sum(sizes.values())) >= len(data):
        cause = f"holding out {held} of {len(data)} utterances leaves none to train on"
        raise UserError(cause, where=source, cure="Lower --dev and --test.")
    sets = {"train": list(data.speakers)}
    if sizes:
        [spans] = locate([data])
        held_out, train = _divide(data, spans, sizes, options)
        sets = _without_overlap({**held_out, "train": train}, spans, root)
    if empty := [name for name, utterances in sets.items() if not utterances]:
        cause = f"so much of its speech is the same that none is left for {empty[0]}"
        raise UserError(cause, where=source, cure="Add other recordings.")
    for name in reversed(sets):
        data.keep(sets[name]).write(root / name)
    kept_apart = {path.resolve() for path in options.apart_from}
    for earlier in (root / name for name in {"dev", "test"} - sizes.keys()):
        if table_files(earlier) and earlier.resolve() not in kept_apart:
            logger.warning("%s is not of this division, and may overlap with train", earlier)


def _size(share: float | None, total: int) -> int:
    wanted = min(_USUAL_SHARE * total, _USUAL_LIMIT) if share is None else share * total
    return max(round(wanted), 1)


def _divide(data: DataDir, spans: Spans, sizes: dict[str, int], options: Arguments) -> Division:
    copies = [*copies_among(spans), *links_by_value(data.tables.get(ORIGINALS, {}))]
    utterances = linked_groups({name: name for name in data.speakers}, copies)
    if options.by != "utterance":
        kind = "recording" if options.by == "recording" else "speaker"
        if kind == "speaker":
            groups = linked_groups(data.speakers, copies)
        else:
            recordings = {name: each.recording for name, each in data.segments.items()}
            same_audio = links_by_value({name: span.audio for name, span in spans.items()})
            groups = linked_groups(recordings, [*copies, *same_audio])
        held_out, train = divide(groups, sizes, options.seed)
        if train and (options.by != "auto" or is_fair(held_out, len(train), sizes)):
            _warn_if_by_utterance(data, groups, utterances, kind)
            return held_out, train
        cause = f"too few {kind}s ({len(groups)}) for sets of these sizes"
        if options.by != "auto":
            raise UserError(cause, where=options.data_dir, cure="Give --by utterance.")
        logger.warning(
            "%s, so the split is by utterance. Expect more errors on new voices than on test", cause
        )
    return divide(utterances, sizes, options.seed)


def _warn_if_by_utterance(
    data: DataDir, groups: Mapping[str, list[str]], utterances: Mapping[str, list[str]], kind: str
) -> None:
    """Warn if most groups are one clip, as without speakers or with a folder for each clip."""
    alone = sum(sum(name in utterances for name in group) == 1 for group in groups.values())
    if 2 * alone <= len(groups):
        return
    cause = f"{alone} of the {len(groups)} {kind}s have one utterance each"
    if kind == "speaker" and all(name == speaker for name, speaker in data.speakers.items()):
        cause = "no speakers are given"
    recordings = len(data.utterances_by_recording())
    has_long_recordings = kind == "speaker" and 2 * recordings < len(data)
    logger.warning(
        "%s, so the split is by clip, and the same voices may be in every set. %s",
        cause,
        "To split by recording, give --by recording, or in a recipe --split-by recording"
        if has_long_recordings
        else TO_SPLIT_BY_RECORDING,
    )


def _without_overlap(sets: dict[str, list[str]], spans: Spans, root: Path) -> dict[str, list[str]]:
    """Drop from each set what overlaps with an earlier set, as when people speak at once."""
    apart: dict[str, list[str]] = {}
    for name, utterances in sets.items():
        own = {utterance: spans[utterance] for utterance in utterances}
        for earlier, held_out in apart.items():
            if shared := overlapping(own, {utterance: spans[utterance] for utterance in held_out}):
                warn_left_out(shared, root / name, root / earlier)
                own = {utterance: own[utterance] for utterance in own if utterance not in shared}
        apart[name] = list(own)
    return apart
