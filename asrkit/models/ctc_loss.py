"""The CTC loss of a padded batch."""

from torch import Tensor
from torch.nn import functional as F


def ctc_losses(
    log_probs: Tensor, tokens: Tensor, lengths: Tensor, token_lengths: Tensor, blank: int
) -> Tensor:
    """Return (batch,) losses of (batch, frames, vocabulary). Both lengths are on the host."""
    # Given as tensors, they would travel to a GPU and back.
    frames, counts = (tuple(each.tolist()) for each in (lengths, token_lengths))
    return F.ctc_loss(log_probs.transpose(0, 1), tokens, frames, counts, blank, "none")  # type: ignore[arg-type]
