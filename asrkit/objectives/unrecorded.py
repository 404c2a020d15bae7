"""Tokens that only synthetic speech says."""

import logging
from collections.abc import Sequence

import torch
from torch import Tensor

from asrkit.objectives.task import AsrTask, speech_of

logger = logging.getLogger(__name__)
_NEVER = -1e4  # CTC's gradient at minus infinity is not a number


class UnrecordedTokens:
    """Leaves them out of the softmax for recorded utterances.

    Otherwise every recording is evidence against them, and a model learns that they are said only
    by synthetic voices.
    """

    def __init__(self, task: AsrTask) -> None:
        self._recorded = task.recorded
        said: dict[bool, set[int]] = {True: set(), False: set()}
        for utterance in speech_of(task.stream).utterances:
            said[utterance.id in task.recorded].update(utterance.token_ids)
        self._is_unrecorded = torch.zeros(len(task.vocabulary), dtype=torch.bool)
        self._is_unrecorded[sorted(said[False] - said[True])] = True
        logger.info("Tokens in no recorded utterance: %d", self._is_unrecorded.sum())

    def __call__(self, log_probs: Tensor, ids: Sequence[str]) -> Tensor:
        is_recorded = torch.tensor([name in self._recorded for name in ids])
        hidden = is_recorded[:, None, None] & self._is_unrecorded
        hidden = hidden.to(log_probs.device, non_blocking=True)
        return log_probs.masked_fill(hidden, _NEVER).log_softmax(dim=-1)
