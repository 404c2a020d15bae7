import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from asrkit.data.batch import pad_tokens
from asrkit.models.ctc_loss import in_one_call
from tests.helpers import DEVICES

ROWS = st.lists(
    st.tuples(st.lists(st.integers(1, 3), max_size=5), st.integers(1, 4)), min_size=1, max_size=4
)


@pytest.mark.parametrize("device", DEVICES)
@given(rows=ROWS, blank=st.sampled_from([0, 4]))
def test_one_call_gives_torchs_losses_and_gradients(device, rows, blank):
    tokens, counts = pad_tokens([[token - (blank > 0) for token in row] for row, _ in rows])
    lengths = torch.tensor([max(2 * len(row) - 2, 0) + spare for row, spare in rows])
    torch.manual_seed(0)
    logits = torch.randn(len(rows), int(lengths.max()) + 1, 5).double().requires_grad_()
    weights = torch.randn(len(rows)).double()

    expected = F.ctc_loss(
        logits.log_softmax(dim=2).transpose(0, 1), tokens, lengths, counts, blank, "none"
    )
    log_probs = logits.to(device).log_softmax(dim=2)
    found = in_one_call(log_probs, tokens.to(device), lengths, counts, blank).cpu()
    torch.testing.assert_close(found, expected)
    gradients = (torch.autograd.grad(each, logits, weights) for each in (found, expected))
    torch.testing.assert_close(*gradients)
