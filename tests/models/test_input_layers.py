import pytest
import torch

from asrkit.models.encoders import tiled_convolutions
from asrkit.models.encoders.input_layers import CONVOLUTIONS, ConvSubsampling


def plainly(layer, features):
    return layer.out(layer.conv(features[:, None]).transpose(1, 2).flatten(2))


@pytest.fixture
def tiles(monkeypatch):
    """Tiles for narrow layers too, and several rounds of them, the last one partly filled."""
    monkeypatch.setattr(tiled_convolutions, "_MIN_CHANNELS", 1)
    monkeypatch.setattr(tiled_convolutions, "_TILE", 16)
    monkeypatch.setattr(tiled_convolutions, "_ONEDNN_TILE", 32)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)


def steps_of(node):
    return {node.name()}.union(*(steps_of(each) for each, _ in node.next_functions if each))


@pytest.mark.parametrize("name", CONVOLUTIONS)
@pytest.mark.parametrize("shape", [(1, 15, 23), (5, 58, 29), (2, 44, 40)])
def test_tiles_give_the_outputs_and_gradients_of_plain_convolutions(tiles, name, shape):
    layer = ConvSubsampling(name, shape[2], channels=5, width=4).double()
    features = torch.randn(shape).double()
    outputs = layer(features), plainly(layer, features)
    assert "_TwoProductsBackward" in steps_of(outputs[0].grad_fn)
    gradients = [torch.autograd.grad(y.sin().sum(), [*layer.parameters()]) for y in outputs]
    torch.testing.assert_close(*outputs, rtol=0, atol=1e-12)
    torch.testing.assert_close(*gradients, rtol=0, atol=1e-12)


def test_features_can_still_take_a_gradient(tiles):
    layer, features = ConvSubsampling("conv2d", 20, 5, 4), torch.randn(2, 30, 20).requires_grad_()
    outputs = layer(features), plainly(layer, features)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), features) for y in outputs))


@pytest.mark.parametrize(("in_bfloat16", "tolerance"), [(False, 1e-4), (True, 0.02)])
def test_a_thousand_tiles_keep_the_precision_of_one(tiles, in_bfloat16, tolerance):
    torch.manual_seed(0)
    layer, features = ConvSubsampling("conv2d", 20, 5, 4), torch.randn(8, 4000, 20)
    with torch.autocast("cpu", torch.bfloat16, enabled=in_bfloat16):
        output = layer(features).float()
    assert "_TwoProductsBackward" in steps_of(output.grad_fn)
    found, expected = (
        [y, *torch.autograd.grad(y.sum(), [*layer.parameters()])]
        for y in (output, plainly(layer, features))
    )
    for own, plain in zip(found, expected, strict=True):
        assert (own - plain).norm() < tolerance * plain.norm()


@pytest.mark.filterwarnings("ignore")
def test_a_trace_holds_for_other_lengths(tiles):
    layer, features = ConvSubsampling("conv2d", 20, 5, 4), torch.randn(3, 71, 20)
    traced = torch.jit.trace(layer, torch.randn(2, 30, 20), check_trace=False)
    torch.testing.assert_close(traced(features), plainly(layer, features))
