"""Divide a data directory into OUT_ROOT/train, dev and test, with no speaker in two of them.

Where there are too few speakers for that, it says so and divides by utterance.
"""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from asrkit.config import Settings, option, positional
from asrkit.errors import UserError
from asrkit.formats.data_tables import DataTables, require_another_directory, table_files
from asrkit.formats.datadir import group_by
from asrkit.formats.inspection import read_data_tables
from asrkit.formats.partition import divide, is_fair

logger = logging.getLogger(__name__)
_USUAL_SHARE, _USUAL_LIMIT = 0.1, 3000


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    data_dir: Path = positional("The directory to divide.")
    out_root: Path = positional("Gets train, dev and test.")
    dev: float | None = option(
        None,
        f"The share of utterances for dev; {_USUAL_SHARE}, up to {_USUAL_LIMIT} of them, if not "
        "given. With 0 there is no such set.",
        at_least=0,
        at_most=1,
    )
    test: float | None = option(None, "The same for test.", at_least=0, at_most=1)
    by: Literal["auto", "speaker", "utterance"] = option(
        "auto", "What stays together: auto is speakers, if there are enough."
    )
    seed: int = option(1, "Another seed gives another division.")

    def __post_init__(self) -> None:
        for name in ("train", "dev", "test"):
            require_another_directory(self.out_root / name, self.data_dir)


OPTIONS = (Arguments,)


def run(settings: Settings) -> None:
    arguments = settings.get(Arguments)
    data = read_data_tables(arguments.data_dir)
    shares = {"test": arguments.test, "dev": arguments.dev}
    sizes = {name: _size(share, len(data)) for name, share in shares.items() if share != 0}
    if (held := sum(sizes.values())) >= len(data):
        cause = f"holding out {held} of {len(data)} utterances leaves none to train on"
        raise UserError(cause, where=arguments.data_dir, cure="Lower --dev and --test.")
    held_out, train = _divide(data, sizes, arguments)
    for name, utterances in {"train": train, **dict(sorted(held_out.items()))}.items():
        data.keep(utterances).write(arguments.out_root / name)
    for earlier in (arguments.out_root / name for name in shares.keys() - sizes.keys()):
        if table_files(earlier):
            logger.warning("%s is not of this division, and may overlap with train", earlier)


def _size(share: float | None, total: int) -> int:
    wanted = min(_USUAL_SHARE * total, _USUAL_LIMIT) if share is None else share * total
    return max(round(wanted), 1)


def _divide(
    data: DataTables, sizes: dict[str, int], arguments: Arguments
) -> tuple[dict[str, list[str]], list[str]]:
    speakers = group_by(data.speakers, data.speakers)
    if arguments.by != "utterance":
        held_out, train = divide(speakers, sizes, arguments.seed)
        if all(name == speaker for name, speaker in data.speakers.items()):
            logger.warning("no speakers are given, so the same voices may be in every set")
        if train and (arguments.by == "speaker" or is_fair(held_out, len(train), sizes)):
            return held_out, train
        cause = f"too few speakers ({len(speakers)}) for sets of these sizes"
        if arguments.by == "speaker":
            raise UserError(cause, where=arguments.data_dir, cure="Give --by utterance.")
        logger.warning(
            "%s, so the split is by utterance. Expect more errors on new voices than on test", cause
        )
    return divide({name: [name] for name in data.speakers}, sizes, arguments.seed)
