"""Naming, before training, the utterances that a model cannot learn from."""

import logging
from collections.abc import Callable, Mapping, Sequence
from itertools import compress

import torch
from torch import Tensor

from asrkit.data.batch import path_length
from asrkit.errors import UserError, some
from asrkit.formats.data_json import Utterance

logger = logging.getLogger(__name__)


def usable_utterances(
    utterances: Sequence[Utterance],
    encoded: Tensor,
    *,
    for_ctc: bool,
    max_frames: int,
    where: object,
) -> list[Utterance]:
    """`encoded` is the number of frames that the encoder makes of each."""
    needed = torch.tensor([path_length(u.token_ids) if for_ctc else 0 for u in utterances])
    faults = {
        "too short for the encoder": encoded < 1,
        "too many tokens for CTC at this frame rate": encoded < needed,
    }
    return _without(utterances, faults, max_frames, where)


def alignable_utterances(
    utterances: Sequence[Utterance],
    can_align: Callable[[Tensor, Tensor], Tensor],
    max_frames: int,
    where: object,
) -> list[Utterance]:
    tokens, frames = torch.tensor([(len(u.token_ids), u.frames) for u in utterances]).T
    faults = {"no tokens, or too many for the TTS to align": ~can_align(tokens, frames)}
    return _without(utterances, faults, max_frames, where)


def _without(
    utterances: Sequence[Utterance], faults: Mapping[str, Tensor], max_frames: int, where: object
) -> list[Utterance]:
    too_long = torch.tensor([utterance.frames > max_frames for utterance in utterances])
    usable = torch.ones_like(too_long)
    for reason, faulty in {f"longer than --max-frames {max_frames}": too_long, **faults}.items():
        if ids := [u.id for u in compress(utterances, (usable & faulty).tolist())]:
            counts = f"{len(ids)} of {len(utterances)}"
            logger.warning("%s: left out %s, %s: %s", where, counts, reason, some(ids, 20))
        usable &= ~faulty
    if not usable.any():
        raise UserError("no utterance can be used", where=where, cure="See the warnings above.")
    return list(compress(utterances, usable.tolist()))
