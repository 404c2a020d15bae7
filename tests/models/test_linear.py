import pytest
import torch
from torch.nn import functional as F

from asrkit import onednn
from asrkit.models import linear


@pytest.mark.parametrize("has_bias", [False, True])
def test_a_large_product_has_float32s_values_and_gradients(has_bias, monkeypatch):
    monkeypatch.setattr(linear, "suits_onednn", lambda x: True)  # on any CPU
    layer, x = linear.Linear(96, 200, has_bias), torch.randn(300, 3, 96).requires_grad_()
    inputs, rows = [x, *layer.parameters()], x.transpose(0, 1)
    found, expected = (
        layer(rows),
        F.linear(rows.double(), *(p.double() for p in layer.parameters())),
    )
    assert found.grad_fn.name() == "_ProductBackward"
    torch.testing.assert_close(found, expected.float())
    with torch.no_grad():
        torch.testing.assert_close(layer(rows), found)
    gradients = (torch.autograd.grad(y.sin().sum(), inputs) for y in (found, expected))
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-3)


def test_onednn_is_left_alone_where_it_would_round(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    monkeypatch.setattr(torch.cpu, "_is_amx_tile_supported", lambda: False)
    monkeypatch.setattr(torch.Tensor, "__matmul__", lambda a, b: a.bfloat16().float().mm(b))
    assert not onednn._is_faster_and_exact.__wrapped__()
    assert torch.get_float32_matmul_precision() == "highest"
