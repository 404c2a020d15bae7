import pytest
import torch
from torch.nn import functional as F

from asrkit.machine import onednn
from asrkit.models import linear


@pytest.fixture(autouse=True)
def _on_any_cpu(monkeypatch):
    if not torch.backends.mkldnn.is_available():
        pytest.skip("this torch lacks oneDNN")
    monkeypatch.setattr(onednn, "_IS_FASTER", True)


@pytest.mark.parametrize("has_bias", [False, True])
def test_a_large_product_has_float32s_values_and_gradients(has_bias):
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
    gradients = (torch.autograd.grad(y.mul_(2).sin().sum(), inputs) for y in (found, expected))
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-3)


def test_a_large_product_has_a_second_derivative():
    layer, x = linear.Linear(96, 200), torch.randn(900, 96).requires_grad_()

    def of_a_gradient_penalty(y):
        (slope,) = torch.autograd.grad(y.sin().sum(), x, create_graph=True)
        return torch.autograd.grad(slope.square().mean(), layer.weight)

    expected = of_a_gradient_penalty(F.linear(x, layer.weight, layer.bias))
    torch.testing.assert_close(of_a_gradient_penalty(layer(x)), expected)


LAYOUTS = {
    "plain": lambda x: x,
    "transposed": lambda x: x.mT.contiguous().mT,
    "strided": lambda x: x.repeat_interleave(2, dim=-1)[..., ::2],
    "expanded": lambda x: x[:, :1].expand_as(x),
}


@pytest.mark.parametrize("left", LAYOUTS)
@pytest.mark.parametrize("right", LAYOUTS)
@torch.no_grad()
def test_onednns_products_are_torchs_in_any_layout(left, right):
    for count, rows, columns in [(1, 30, 7), (3, 7, 30), (1, 1, 1)]:
        a = LAYOUTS[left](torch.randn(count, rows, 20))
        b = LAYOUTS[right](torch.randn(count, 20, columns))
        x = torch.randn(count, rows, columns)
        found = onednn.baddbmm(x, a, b, beta=2, alpha=3)
        torch.testing.assert_close(found, 2 * x + 3 * a @ b, rtol=1e-5, atol=1e-4)
