"""Naming, before training, the utterances that a model cannot learn from."""

import logging
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from asrkit.data.batch import path_length
from asrkit.errors import UserError, some
from asrkit.formats.data_json import Utterance

logger = logging.getLogger(__name__)


def usable_utterances(
    utterances: Sequence[Utterance],
    output_lengths: Callable[[Tensor], Tensor],
    *,
    for_ctc: bool,
    max_frames: int,
    where: object,
) -> list[Utterance]:
    encoded_lengths = output_lengths(torch.tensor([u.frames for u in utterances])).tolist()
    usable: list[Utterance] = []
    left_out: dict[str, list[str]] = {}
    for utterance, encoded in zip(utterances, encoded_lengths, strict=True):
        if utterance.frames > max_frames:
            reason = f"longer than --max-frames {max_frames}"
        elif encoded < 1:
            reason = "too short for the encoder"
        elif for_ctc and encoded < path_length(utterance.token_ids):
            reason = "too many tokens for CTC at this frame rate"
        else:
            usable.append(utterance)
            continue
        left_out.setdefault(reason, []).append(utterance.id)
    for reason, ids in left_out.items():
        counts = f"{len(ids)} of {len(utterances)}"
        logger.warning("%s: left out %s, %s: %s", where, counts, reason, some(ids, 20))
    if not usable:
        raise UserError("no utterance can be used", where=where, cure="See the warnings above.")
    return usable
