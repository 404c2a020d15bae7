"""Initial weights, and Admin's profiling pass (Liu et al. 2020)."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn

from asrkit.models.layers import Residual


def initialize(model: nn.Module, scheme: str) -> None:
    if scheme in ("pytorch", "adaptive-profiling"):
        return
    for module in model.modules():
        if isinstance(module, nn.Linear | nn.Conv1d | nn.Conv2d):
            getattr(nn.init, f"{scheme}_")(module.weight)
            if module.bias is not None:
                nn.init.zeros_(module.bias)


@torch.no_grad()
def initialize_like_chainer(model: nn.Module) -> None:
    """LeCun's normal weights, zero biases and the decoder's forget gates open, as in ESPnet1."""
    for module in model.modules():
        for parameter in module.parameters(recurse=False):
            if parameter.dim() == 1:
                parameter.zero_()
            elif not isinstance(module, nn.Embedding):
                parameter.normal_(std=parameter[0].numel() ** -0.5)
        if isinstance(module, nn.LSTMCell):
            module.bias_ih.chunk(4)[1].fill_(1)


def uses_admin(model: nn.Module) -> bool:
    return any(isinstance(each, Residual) and each.omega is not None for each in model.modules())


@contextmanager
def admin_profiling(stack: nn.Module, valid: Tensor) -> Iterator[None]:
    """While this is open, a forward pass through `stack` sets its residual weights.

    Each ω becomes the deviation of the sum in the sub-layer before it, over the `valid` places.
    No branch then starts out large beside its shortcut, which derails deep post-norm stacks.
    """
    omega = 1.0

    def profile(residual: Residual, inputs: tuple[Tensor, Tensor, nn.Module]) -> None:
        nonlocal omega
        x, branch, _ = inputs
        assert residual.omega is not None
        residual.omega.fill_(omega)
        omega = float(((omega * x[valid]).var() + (residual.scale * branch[valid]).var()).sqrt())

    residuals = [module for module in stack.modules() if isinstance(module, Residual)]
    is_trained = any(r.omega is not None and (r.omega != 1).any() for r in residuals)  # --enc-init
    with torch.no_grad(), ExitStack() as hooks:
        for residual in () if is_trained else residuals:
            hooks.enter_context(residual.register_forward_pre_hook(profile))
        yield
