"""The transducer's loss, in torch alone.

The lattice needs two of each node's log-probabilities: the blank's and the next token's. They are
taken from the joint network a block at a time, so its whole output never exists.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from asrkit.formats.vocabulary import Vocabulary

_BLOCK_VALUES = 2**22  # of the joint network's layers, for one block
_KEPT_VALUES = 2**25  # of a batch's; further blocks are computed again in the backward pass


def lattice_scores(
    joint: Callable[[Tensor, Tensor], Tensor],
    encoded: Tensor,
    predicted: Tensor,
    tokens: Tensor,
    frame_counts: Tensor,
    token_counts: Tensor,
    vocabulary: Vocabulary,
) -> Tensor:
    """Return the blank's and the next token's, as (batch, frames, 1 + tokens, 2), zero-padded."""

    def pick(frames: Tensor, places: Tensor, wanted: Tensor) -> Tensor:
        return joint(frames[:, None], places).gather(2, wanted.expand(len(frames), -1, -1))

    choices = F.pad(tokens[..., None], (1, 0, 0, 1), value=vocabulary.blank)
    rows, values = [], 0
    counts = zip(frame_counts.tolist(), token_counts.tolist(), strict=True)
    for own, places, wanted, (time, count) in zip(encoded, predicted, choices, counts, strict=True):
        places, wanted, blocks = places[: count + 1], wanted[: count + 1], []
        for_a_frame = len(places) * (len(vocabulary) + encoded.size(2))
        for frames in own[: max(time, 1)].split(max(_BLOCK_VALUES // for_a_frame, 1)):
            values += len(frames) * for_a_frame
            if values > _KEPT_VALUES:
                blocks.append(checkpoint(pick, frames, places, wanted, use_reentrant=False))
            else:
                blocks.append(pick(frames, places, wanted))
        scores = torch.cat(blocks)
        rows.append(F.pad(scores, (0, 0, 0, tokens.size(1) - count, 0, len(own) - len(scores))))
    return torch.stack(rows)


def with_delay_penalty(scores: Tensor, frame_counts: Tensor, penalty: float) -> Tensor:
    """Kang et al. 2023. Delay counts from the utterance's middle, to keep the loss's size."""
    delays = torch.arange(scores.size(1)) - (frame_counts[:, None] - 1) / 2
    return scores - penalty * F.pad(delays[..., None, None], (1, 0)).to(scores, non_blocking=True)


def transducer_losses(
    scores: Tensor, frame_counts: Tensor, token_counts: Tensor, fastemit: float = 0.0
) -> Tensor:
    """Return (batch,) losses over all paths. FastEmit (Yu et al. 2021) changes only gradients.

    Along time the recursion is linear, and so a cumulative sum, which needs float64's range.
    """
    blanks, emissions = scores.double().permute(3, 2, 0, 1)  # each (1 + tokens, rows, frames)
    emissions = emissions + fastemit * (emissions - emissions.detach())
    waited = blanks.cumsum(dim=2) - blanks
    # `entered` is a node's forward score, less the blanks before it in its own line.
    steps = (waited + emissions)[:-1] - waited[1:]
    entered = [torch.zeros_like(waited[0])]
    for step in steps:
        entered.append((entered[-1] + step).logcumsumexp(dim=1))
    leaving = torch.stack(entered) + waited + blanks
    return -leaving[token_counts, torch.arange(len(scores)), (frame_counts - 1).clamp(min=0)]


def monotonic_losses(
    scores: Tensor, frame_counts: Tensor, token_counts: Tensor, fastemit: float = 0.0
) -> Tensor:
    """Return (batch,) losses if a token uses up its frame (Tripathi et al. 2019); 0 if none fits.

    That is the usual lattice, sheared: a node's frame is its blanks and its tokens together.
    """
    rows, time, places, _ = scores.shape
    frames = torch.arange(time + 1, device=scores.device)[:, None]
    frames = (frames + torch.arange(places, device=scores.device)).clamp(max=time)
    # The usual path ends in one more blank, which here lies on the padding and costs nothing.
    sheared = F.pad(scores, (0, 0, 0, 0, 0, 1)).gather(1, frames[..., None].expand(rows, -1, -1, 2))
    blanks = frame_counts - token_counts
    losses = transducer_losses(sheared, blanks + 1, token_counts, fastemit)
    return losses * (blanks >= 0).to(scores.device, non_blocking=True)
