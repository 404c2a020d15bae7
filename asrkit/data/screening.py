"""Naming, before training, the utterances that a model cannot learn from."""

import logging
from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor

from asrkit.errors import UserError
from asrkit.formats.utterances import Utterance, UtteranceTable

logger = logging.getLogger(__name__)
_MAX_NAMED = 20


def usable_utterances(
    utterances: Sequence[Utterance],
    encoded: Tensor,
    *,
    for_ctc: bool,
    max_frames: int,
    where: object,
    max_tokens: int | None = None,
) -> UtteranceTable:
    """`encoded` is the number of frames that the encoder makes of each."""
    table = UtteranceTable.of(utterances)
    # CTC needs a frame for each token, and a blank between equal neighbours.
    needed = _column(table, "tokens") + _column(table, "repeats") if for_ctc else 0
    faults = {
        "too short for the encoder": encoded < 1,
        "too many tokens for CTC at this frame rate": encoded < needed,
    }
    if max_tokens:
        faults[f"more than the model's {max_tokens} tokens"] = _column(table, "tokens") > max_tokens
    return _without(table, faults, max_frames, where)


def alignable_utterances(
    utterances: Sequence[Utterance],
    can_align: Callable[[Tensor], Tensor],  # given each one's frames
    max_frames: int,
    where: object,
) -> UtteranceTable:
    table = UtteranceTable.of(utterances)
    alignable = can_align(_column(table, "frames"))
    faults = {"no tokens, or too many for the TTS to align": ~alignable}
    return _without(table, faults, max_frames, where)


def _column(table: UtteranceTable, name: str) -> Tensor:
    return torch.from_numpy(table.column(name))


def _without(
    table: UtteranceTable, faults: Mapping[str, Tensor], max_frames: int, where: object
) -> UtteranceTable:
    too_long = _column(table, "frames") > max_frames
    usable = torch.ones_like(too_long)
    for reason, faulty in {f"longer than --max-frames {max_frames}": too_long, **faults}.items():
        if left_out := table[(usable & faulty).numpy()]:
            ids = ", ".join(utterance.id for utterance in left_out[:_MAX_NAMED])
            if (more := len(left_out) - _MAX_NAMED) > 0:
                ids += f" and {more} more"
            counts = f"{len(left_out)} of {len(table)}"
            logger.warning("%s: left out %s, %s: %s", where, counts, reason, ids)
        usable &= ~faulty
    if not usable.any():
        raise UserError("no utterance can be used", where=where, cure="See the warnings above.")
    return table[usable.numpy()]
