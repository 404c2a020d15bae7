"""Activation checkpointing: layers that run again in the backward pass, in place of storing."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from asrkit.config import option
from asrkit.models.batch_norm import as_already_counted
from asrkit.models.lora import FrozenLinear


@dataclass(frozen=True)
class RecomputingOptions:
    """Memory"""

    activation_checkpointing: bool = option(
        False, "Compute each layer again in the backward pass, in place of keeping its activations."
    )


def recompute_activations(blocks: Iterable[nn.Module]) -> None:
    """Keep only each block's input for the backward pass. The weights keep their names."""
    for block in blocks:
        block.forward = partial(_recomputed, block)


def is_recomputed(block: nn.Module) -> bool:
    return "forward" in vars(block) and torch.is_grad_enabled()


def _recomputed(block: nn.Module, *args: Any, **kwargs: Any) -> Any:
    forward, passes = partial(type(block).forward, block), count()
    if not torch.is_grad_enabled():
        return forward(*args, **kwargs)
    again = as_already_counted(block)

    def each_time(*args: Any, **kwargs: Any) -> Any:
        return (again(forward) if next(passes) else forward)(*args, **kwargs)

    return checkpoint(each_time, *args, use_reentrant=False, **kwargs)


def stacked_blocks(network: nn.Module) -> list[nn.Module]:
    """Find the Transformer or Conformer blocks: those in lists where all hold linear layers."""
    if isinstance(network, nn.ModuleList) and network and all(map(_is_block, network)):
        return list(network)
    return [block for child in network.children() for block in stacked_blocks(child)]


def _is_block(module: nn.Module) -> bool:
    return sum(isinstance(part, nn.Linear | FrozenLinear) for part in module.modules()) > 1
