"""Fine-tuning in little memory: frozen weights in 16 bits, and LoRA.

Each function changes any network in place, and keeps the names of its weights.
"""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint


class FrozenLinear(nn.Module):
    """A linear layer that is not trained, so that its matrix may be held in bfloat16."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias

    def forward(self, x: Tensor) -> Tensor:
        device = x.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else x.dtype
        if self.weight.dtype == dtype or not (x.requires_grad and torch.is_grad_enabled()):
            return self._in(dtype, x)
        # The backward pass casts the matrix again. Otherwise it would keep every layer's copy.
        return checkpoint(self._in, dtype, x, use_reentrant=False, preserve_rng_state=False)

    def _in(self, dtype: torch.dtype, x: Tensor) -> Tensor:
        return F.linear(x, self.weight.to(dtype), self.bias)


class LoraLinear(FrozenLinear):
    """Low-rank adaptation (Hu et al. 2021): B·A is learnt beside W, and starts at zero."""

    def __init__(self, linear: nn.Linear, rank: int, alpha: float) -> None:
        super().__init__(linear)
        self.scale = alpha / rank
        bound = linear.in_features**-0.5
        self.lora_a = nn.Parameter(torch.empty(rank, linear.in_features).uniform_(-bound, bound))
        self.lora_b = nn.Parameter(torch.zeros(linear.out_features, rank))

    def forward(self, x: Tensor) -> Tensor:
        if torch.is_autocast_enabled(x.device.type):  # once, and not for each product
            x = x.to(torch.get_autocast_dtype(x.device.type))
        return super().forward(x) + F.linear(self.scale * F.linear(x, self.lora_a), self.lora_b)

    @torch.no_grad()
    def merged(self) -> nn.Linear:
        """Return a plain layer that does the same. It takes over this one's matrix."""
        linear = nn.Linear(self.weight.size(1), self.weight.size(0), device="meta")
        weight = self.weight.to(self.lora_a.dtype)
        linear.weight = nn.Parameter(weight.addmm_(self.lora_b, self.lora_a, alpha=self.scale))
        linear.bias = self.bias
        return linear


def add_lora(network: nn.Module, rank: int, alpha: float) -> None:
    """Adapt every linear layer that is not frozen yet, and freeze all the rest."""
    adapted = [
        (name, layer) for name, layer in linear_layers(network) if layer.weight.requires_grad
    ]
    network.requires_grad_(False)
    for name, layer in adapted:
        network.set_submodule(name, LoraLinear(layer, rank, alpha))


def merge_lora(network: nn.Module) -> None:
    for name, layer in list(network.named_modules()):
        if isinstance(layer, LoraLinear):
            network.set_submodule(name, layer.merged())


def halve_frozen(network: nn.Module) -> None:
    """Hold the frozen matrices in bfloat16, to which mixed precision rounds them anyway."""
    for name, linear in list(linear_layers(network)):
        if not linear.weight.requires_grad:
            network.set_submodule(name, FrozenLinear(linear))
    for layer in network.modules():
        if isinstance(layer, FrozenLinear):
            layer.weight.data = layer.weight.data.bfloat16()


def linear_layers(network: nn.Module) -> Iterator[tuple[str, nn.Linear]]:
    """Yield the linear layers that can be replaced. WavLM's attention never calls its own."""
    for name, module in network.named_modules():
        parent = network.get_submodule(name.rpartition(".")[0])
        if isinstance(module, nn.Linear) and not hasattr(parent, "torch_multi_head_self_attention"):
            yield name, module
