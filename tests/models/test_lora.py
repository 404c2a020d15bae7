"""Frozen weights in 16 bits, LoRA and activation checkpointing, on a plain network."""

import copy

import pytest
import torch
from torch import nn

from asrkit.models.lora import add_lora, halve_frozen, merge_lora
from asrkit.models.recomputing import recompute_activations, stacked_blocks

WIDTH = 32


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(
            nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Dropout(), nn.Tanh(), nn.Linear(WIDTH, WIDTH))
            for _ in range(4)
        )

    def forward(self, x):
        for layer in self.layers:
            x = x + layer(x)
        return x


@pytest.fixture
def network():
    torch.manual_seed(0)
    network = Network().bfloat16().float()  # so that halving it rounds nothing
    network.layers[0].requires_grad_(False)
    add_lora(network, rank=2, alpha=4)
    for name, weight in network.named_parameters():
        if name.endswith("lora_b"):
            nn.init.normal_(weight)
    return network


def gradients_and_kept(network, rows):
    """Also return the float32 values that the backward pass kept."""
    torch.manual_seed(1)
    kept = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: kept.append(x) or x, lambda x: x):
        output = network(torch.randn(rows, WIDTH))
    trained = [weight for weight in network.parameters() if weight.requires_grad]
    gradients = torch.autograd.grad(output.square().sum(), trained)
    return gradients, sum(x.numel() for x in kept if x.dtype == torch.float32)


def recompute(network):
    recompute_activations(stacked_blocks(network))


@pytest.mark.parametrize(("saving", "rows"), [(halve_frozen, 2), (recompute, 200)])
def test_a_saving_keeps_less_and_changes_no_gradient(network, saving, rows):
    wanted, usual = gradients_and_kept(network, rows)
    names = list(network.state_dict())
    saving(network)
    gradients, kept = gradients_and_kept(copy.deepcopy(network), rows)  # as a teacher is made
    torch.testing.assert_close(gradients, wanted, atol=0, rtol=0)
    assert kept < usual / 2 and list(network.state_dict()) == names


def test_only_frozen_matrices_are_halved_and_merging_loses_nothing(network):
    halve_frozen(network.eval())
    for name, weight in network.named_parameters():
        assert (weight.dtype == torch.bfloat16) == name.endswith("weight")
    wanted = network(x := torch.randn(5, WIDTH))
    merge_lora(network)
    torch.testing.assert_close(network(x), wanted)
    assert not any("lora" in name for name in network.state_dict())
