"""The CTC loss, in a form whose backward pass does not make the host wait for a GPU."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F


def ctc_losses(
    log_probs: Tensor, tokens: Tensor, lengths: Tensor, token_lengths: Tensor, blank: int
) -> Tensor:
    """One for each row of (rows, time, vocabulary). Both lengths are on the host."""
    if log_probs.is_cuda and log_probs.requires_grad:
        return in_one_call(log_probs, tokens, lengths, token_lengths, blank)
    return F.ctc_loss(log_probs.transpose(0, 1), tokens, lengths, token_lengths, blank, "none")


def in_one_call(
    log_probs: Tensor, tokens: Tensor, lengths: Tensor, token_lengths: Tensor, blank: int
) -> Tensor:
    """Each of torch's two CTC kernels waits for the GPU, to hand it the lengths.

    A row's backward variables are the forward ones of its mirror image, so the forward kernel
    gives both. The gradient is then minus each state's share of the paths at each frame.
    """
    device, most = log_probs.device, max(int(token_lengths.max()), 1)
    frames, counts = (n.to(device, non_blocking=True)[:, None] for n in (lengths, token_lengths))
    tokens = F.pad(tokens, (0, most - tokens.size(1))).clamp(min=0)
    # A row needs only the blank's column and its own tokens'. Equal tokens share the first.
    columns = F.pad(tokens, (1, 0), value=blank)
    scores = log_probs.gather(2, columns[:, None].expand(-1, log_probs.size(1), -1))
    labels = 1 + (tokens[:, :, None] == tokens[:, None]).byte().argmax(dim=2)
    states = F.pad(F.pad(labels[..., None], (1, 0)).flatten(1), (0, 1))  # with blanks around
    emitted = scores.gather(2, states[:, None].expand(-1, scores.size(1), -1))

    with torch.no_grad():
        losses, variables = torch._ctc_loss(
            torch.cat([scores, _mirrored(scores, frames, dim=1)]).transpose(0, 1),
            torch.cat([labels, _mirrored(labels, counts, dim=1)]),
            2 * lengths.tolist(),
            2 * token_lengths.tolist(),
        )
        losses = losses[: len(scores)]
        forward, backward = F.pad(variables, (0, states.size(1) - variables.size(2))).chunk(2)
        backward = _mirrored(_mirrored(backward, frames, dim=1), 2 * counts + 1, dim=2)
        shares = (forward + backward - emitted + losses[:, None, None]).exp()
        is_frame = torch.arange(scores.size(1), device=device) < frames
        is_state = torch.arange(states.size(1), device=device) <= 2 * counts
        is_real = is_frame[:, :, None] & is_state[:, None] & (emitted != -math.inf)
    surrogate = (emitted.where(is_real, 0) * shares.where(is_real, 0)).sum(dim=(1, 2))
    return losses - (surrogate - surrogate.detach())


def _mirrored(rows: Tensor, lengths: Tensor, dim: int) -> Tensor:
    """Reverse each row along `dim` within its length. `lengths` is (rows, 1)."""
    places = (lengths - 1 - torch.arange(rows.size(dim), device=rows.device)).clamp(min=0)
    shape = [len(rows), *(-1 if axis == dim else 1 for axis in range(1, rows.ndim))]
    return rows.gather(dim, places.view(shape).expand_as(rows))
