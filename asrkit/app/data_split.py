"""Dividing a data directory into train, dev and test."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from asrkit.config import option
from asrkit.errors import UserError
from asrkit.formats.datadir import DataDir, group_by, table_files
from asrkit.formats.inspection import read_data_tables
from asrkit.formats.partition import divide, is_fair

logger = logging.getLogger(__name__)
_USUAL_SHARE, _USUAL_LIMIT = 0.1, 3000
_SHARE_HELP = (
    f"The share of utterances for {{}}; {_USUAL_SHARE}, up to {_USUAL_LIMIT} of them, if not "
    "given. With 0 there is no such set."
)


@dataclass(frozen=True)
class SplitOptions:
    """The division"""

    dev: float | None = option(None, _SHARE_HELP.format("dev"), at_least=0, at_most=1)
    test: float | None = option(None, _SHARE_HELP.format("test"), at_least=0, at_most=1)
    by: Literal["auto", "speaker", "utterance"] = option(
        "auto", "What is never in two sets: auto is a speaker, if there are enough speakers."
    )
    seed: int = option(1, "The random seed. Another gives another division.")


def split_data(source: Path, root: Path, options: SplitOptions) -> None:
    data = read_data_tables(source)
    shares = {"test": options.test, "dev": options.dev}
    sizes = {name: _size(share, len(data)) for name, share in shares.items() if share != 0}
    if (held := sum(sizes.values())) >= len(data):
        cause = f"holding out {held} of {len(data)} utterances leaves none to train on"
        raise UserError(cause, where=source, cure="Lower --dev and --test.")
    held_out, train = _divide(data, sizes, options, source)
    for name, utterances in {"train": train, **dict(sorted(held_out.items()))}.items():
        data.keep(utterances).write(root / name)
    for earlier in (root / name for name in shares.keys() - sizes.keys()):
        if table_files(earlier):
            logger.warning("%s is not of this division, and may overlap with train", earlier)


def _size(share: float | None, total: int) -> int:
    wanted = min(_USUAL_SHARE * total, _USUAL_LIMIT) if share is None else share * total
    return max(round(wanted), 1)


def _divide(
    data: DataDir, sizes: dict[str, int], options: SplitOptions, source: Path
) -> tuple[dict[str, list[str]], list[str]]:
    speakers = group_by(data.speakers, data.speakers)
    if options.by != "utterance":
        held_out, train = divide(speakers, sizes, options.seed)
        if all(name == speaker for name, speaker in data.speakers.items()):
            logger.warning("no speakers are given, so the same voices may be in every set")
        if train and (options.by == "speaker" or is_fair(held_out, len(train), sizes)):
            return held_out, train
        cause = f"too few speakers ({len(speakers)}) for sets of these sizes"
        if options.by == "speaker":
            raise UserError(cause, where=source, cure="Give --by utterance.")
        logger.warning(
            "%s, so the split is by utterance. Expect more errors on new voices than on test", cause
        )
    return divide({name: [name] for name in data.speakers}, sizes, options.seed)
