import pytest
import torch

from asrkit.data.batch import pad_tokens
from asrkit.models.ctc import ctc_losses
from tests.helpers import DEVICES


@pytest.mark.parametrize("device", DEVICES)
def test_every_device_has_torchs_own_loss_and_gradient(device):
    tokens, counts = pad_tokens([[1], []])
    log_probs = torch.zeros(2, 3, 2, device=device, requires_grad=True).log_softmax(dim=2)
    losses = ctc_losses(log_probs, tokens.to(device), torch.tensor([2, 3]), counts, blank=0)
    # Three of the four paths of two frames say the token, and one of eight says nothing.
    torch.testing.assert_close(losses.cpu(), -torch.tensor([3 / 4, 1 / 8]).log())
    assert "CtcLossBackward" in losses.grad_fn.name()
