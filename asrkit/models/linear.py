"""A linear layer whose large products, forward and backward, go to oneDNN where that is faster."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from asrkit.machine.onednn import mm, suits_onednn

# The multiplications that repay a kernel. A search's shapes recur at every step.
_MIN_IN_TRAINING, _MIN_IN_DECODING = 10**7, 2 * 10**6


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    is_learning = torch.is_grad_enabled()
    fewest = _MIN_IN_TRAINING if is_learning else _MIN_IN_DECODING
    if not (suits_onednn(x) and x.numel() * len(weight) >= fewest):
        return F.linear(x, weight, bias)
    product: Tensor = (_Product.apply if is_learning else _product)(x, weight, bias)
    return product


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


def _product(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    output = mm(x.flatten(0, -2).contiguous(), weight.T).unflatten(0, x.shape[:-1])
    output = output.detach()  # autograd lets nothing change a view in place, if a Function made it
    return output if bias is None else output.add_(bias)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _product(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, to_output: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (of_x, of_weight, of_bias) = ctx.saved_tensors, ctx.needs_input_grad
        to_output = to_output.flatten(0, -2)
        to_x = mm(to_output.contiguous(), weight).view(x.shape) if of_x else None
        to_weight = mm(to_output.T, x.flatten(0, -2)).contiguous() if of_weight else None
        return to_x, to_weight, to_output.sum(dim=0) if of_bias else None
