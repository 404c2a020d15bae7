"""Loss scaling as apex did it: around each backward pass, and not around a window."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

import torch
from torch import Tensor

from asrkit.errors import UserError
from asrkit.training.precision import Precision


class LossScaler:
    _current: ClassVar["LossScaler | None"] = None  # apex's interface is global

    def __init__(
        self, precision: Precision, level: str, device: torch.device, on_skip: Callable[[], None]
    ) -> None:
        self.precision, self.level, self.device = precision, level, device
        self._on_skip = on_skip

    @classmethod
    def current(cls) -> "LossScaler":
        if cls._current is None:
            raise UserError("asrkit.compat.amp works only within a fork that --updater runs")
        return cls._current

    @contextmanager
    def in_charge(self) -> Iterator[None]:
        LossScaler._current = self
        try:
            yield
        finally:
            LossScaler._current = None

    @contextmanager
    def scaling(self, optimizers: Sequence[Any]) -> Iterator[float]:
        parameters = [p for optimizer in optimizers for p in parameters_of(optimizer)]
        earlier = [parameter.grad for parameter in parameters]
        for parameter in parameters:
            parameter.grad = None
        yield (scale := self.precision.scale)
        is_finite = all_finite([p.grad for p in parameters if p.grad is not None])
        for parameter, total in zip(parameters, earlier, strict=True):
            if (gradient := parameter.grad) is not None:
                unscaled = gradient.to(torch.promote_types(gradient.dtype, torch.float32)) / scale
                total = unscaled if total is None else total + unscaled
            set_gradient(parameter, total)
        if is_finite:
            self.precision.after_update()
        elif self.precision.is_dynamic:
            self.precision.after_overflow()
            for optimizer in optimizers:
                self.skip_next_step(optimizer)

    def skip_next_step(self, optimizer: Any) -> None:
        if will_skip(optimizer):
            return
        own_step = vars(optimizer).get("step")  # which torch's schedulers put there

        def skip(*arguments: object) -> None:
            del optimizer.step
            if own_step:
                optimizer.step = own_step
            self._on_skip()

        optimizer.step = skip


def will_skip(optimizer: Any) -> bool:
    return optimizer.step.__module__ == __name__


def parameters_of(optimizer: Any) -> list[Tensor]:
    """List the model's parameters that an optimiser trains, and not their fp32 copies."""
    own = getattr(optimizer, "parameters", None)
    return own or [parameter for group in optimizer.param_groups for parameter in group["params"]]


def set_gradient(parameter: Tensor, gradient: Tensor | None) -> None:
    """Set a gradient that may be fp32 on an fp16 parameter, where it would underflow."""
    parameter.grad = None if gradient is None else torch.empty_like(parameter)
    if parameter.grad is not None and gradient is not None:
        parameter.grad.data = gradient.to(parameter.device)


def all_finite(tensors: Sequence[Tensor]) -> bool:
    checks = [tensor.isfinite().all() for tensor in tensors]
    return bool(torch.stack(checks).all()) if checks else True
