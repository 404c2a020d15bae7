"""Low-rank adaptation (LoRA; Hu et al. 2021): W stays frozen, and B·A is learnt beside it."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class LoraLinear(nn.Module):
    """Keeps the names of the layer's own weights, and starts as that layer."""

    def __init__(self, linear: nn.Linear, rank: int, alpha: float) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias
        self.scale = alpha / rank
        bound = linear.in_features**-0.5
        self.lora_a = nn.Parameter(torch.empty(rank, linear.in_features).uniform_(-bound, bound))
        self.lora_b = nn.Parameter(torch.zeros(linear.out_features, rank))

    def forward(self, x: Tensor) -> Tensor:
        change = F.linear(self.scale * F.linear(x, self.lora_a), self.lora_b)
        return F.linear(x, self.weight, self.bias) + change

    @torch.no_grad()
    def merged(self) -> nn.Linear:
        linear = nn.Linear(self.weight.size(1), self.weight.size(0), device="meta")
        linear.weight = nn.Parameter(self.weight + self.scale * self.lora_b @ self.lora_a)
        linear.bias = self.bias
        return linear


def add_lora(network: nn.Module, rank: int, alpha: float) -> None:
    """Adapt every linear layer that is not frozen yet, and freeze all the rest."""
    adapted = [
        (name, layer)
        for name, layer in network.named_modules()
        if isinstance(layer, nn.Linear) and layer.weight.requires_grad
    ]
    network.requires_grad_(False)
    for name, layer in adapted:
        network.set_submodule(name, LoraLinear(layer, rank, alpha))


def merge_lora(network: nn.Module) -> None:
    for name, layer in list(network.named_modules()):
        if isinstance(layer, LoraLinear):
            network.set_submodule(name, layer.merged())
