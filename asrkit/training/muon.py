"""Muon (Jordan et al. 2024): momentum whose matrix updates are made orthogonal.

torch has it only from 2.9, for matrices alone, one at a time and always in bfloat16, which is
slow on most CPUs.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from asrkit.machine.onednn import baddbmm, bmm

_MOMENTUM = 0.95
_NEWTON_SCHULZ, _ITERATIONS = (3.4445, -4.7750, 2.0315), 5
_ADAM_SIZED = 0.2  # the typical RMS of Adam's update, so both share a rate (Liu et al. 2025)
_NARROWEST_MATRIX = 32  # depthwise kernels, which are narrower, are not linear maps


class Muon(torch.optim.Optimizer):
    """Parameters that are not matrices are stepped by AdamW."""

    def __init__(
        self,
        params: Sequence[Tensor],
        betas: tuple[float, float],
        eps: float,
        weight_decay: float,
        in_bfloat16: bool = False,
    ) -> None:
        super().__init__(
            params, {"lr": 0.0, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        )
        self._in_bfloat16 = in_bfloat16

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        alike: dict[tuple[int, int], list[Tensor]] = defaultdict(list)
        others: list[Tensor] = []
        for parameter in group["params"]:
            if parameter.grad is None:
                continue
            shape = parameter.flatten(1).shape if parameter.ndim > 1 else (0, 0)
            is_matrix = min(shape) >= _NARROWEST_MATRIX
            (alike[shape[0], shape[1]] if is_matrix else others).append(parameter)
        for matrices in alike.values():
            self._step_matrices(matrices, group)
        self._step_others(others, group)

    def _step_matrices(self, matrices: list[Tensor], group: dict[str, Any]) -> None:
        directions = []
        for matrix in matrices:
            gradient, state = matrix.grad, self.state[matrix]
            assert gradient is not None
            if not state:
                state["momentum"] = torch.zeros_like(matrix)
            state["momentum"].lerp_(gradient, 1 - _MOMENTUM)
            directions.append(gradient.lerp(state["momentum"], _MOMENTUM).flatten(1))  # Nesterov
        stacked = torch.stack(directions)
        updates = orthogonalize(stacked.bfloat16() if self._in_bfloat16 else stacked)
        rate = group["lr"] * _ADAM_SIZED * math.sqrt(max(updates.shape[1:]))
        for matrix, update in zip(matrices, updates, strict=True):
            matrix.mul_(1 - group["lr"] * group["weight_decay"])
            matrix.sub_(update.reshape_as(matrix), alpha=rate)

    def _step_others(self, parameters: list[Tensor], group: dict[str, Any]) -> None:
        states = [self.state[parameter] for parameter in parameters]
        for parameter, state in zip(parameters, states, strict=True):
            if not state:
                state["step"] = torch.zeros(())
                state["mean"], state["square"] = (
                    torch.zeros_like(parameter),
                    torch.zeros_like(parameter),
                )
        adamw(
            parameters,
            [parameter.grad for parameter in parameters if parameter.grad is not None],
            [state["mean"] for state in states],
            [state["square"] for state in states],
            [],
            [state["step"] for state in states],
            foreach=True,
            amsgrad=False,
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            lr=group["lr"],
            weight_decay=group["weight_decay"],
            eps=group["eps"],
            maximize=False,
        )


def orthogonalize(matrices: Tensor) -> Tensor:
    """Push the singular values of (count, rows, columns) towards 1, by Newton-Schulz iteration."""
    if matrices.size(1) > matrices.size(2):
        return orthogonalize(matrices.mT).mT
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    a, b, c = _NEWTON_SCHULZ
    for _ in range(_ITERATIONS):
        gram = bmm(x, x.mT)
        x = baddbmm(x, baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
