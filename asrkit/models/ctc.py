"""CTC's output layer and its loss."""

from torch import Tensor, nn
from torch.nn import functional as F

from asrkit.models.layers import Dropout, at_least_float32


class CtcLayer(nn.Module):
    def __init__(self, width: int, vocabulary_size: int, dropout: float) -> None:
        super().__init__()
        self.dropout = Dropout(dropout)
        self.ctc_lo = nn.Linear(width, vocabulary_size)

    def forward(self, frames: Tensor) -> Tensor:
        """Map (..., width) to (..., vocabulary) log-probabilities, never in half precision."""
        return at_least_float32(self.ctc_lo(self.dropout(frames))).log_softmax(dim=-1)

    def posteriors(self, frames: Tensor) -> Tensor:
        """Return probabilities, without dropout."""
        return at_least_float32(self.ctc_lo(frames)).softmax(dim=-1)

    log_softmax = forward  # ESPnet1's name, which forks of its updater call


def ctc_losses(
    log_probs: Tensor, tokens: Tensor, lengths: Tensor, token_lengths: Tensor, blank: int
) -> Tensor:
    """Return (batch,) losses of (batch, frames, vocabulary). Both lengths are on the host."""
    # Given as tensors, they would travel to a GPU and back.
    frames, counts = (tuple(each.tolist()) for each in (lengths, token_lengths))
    return F.ctc_loss(log_probs.transpose(0, 1), tokens, frames, counts, blank, "none")  # type: ignore[arg-type]
