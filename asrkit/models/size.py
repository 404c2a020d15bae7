"""Refusing a network that is too large, before it takes the time and memory to build."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch.overrides import TorchFunctionMode

from asrkit.config.limits import MAX_PARAMETERS
from asrkit.errors import UserError, is_out_of_memory
from asrkit.machine.runtime import physical_memory
from asrkit.models.random_draws import OwnGenerator

T = TypeVar("T")
_BUILT_UNCOUNTED = 100_000_000  # parameters, which take about a second
_ALLOCATIONS = {torch.empty, torch.zeros, torch.ones, torch.full, torch.rand, torch.randn}


class _TooMany(BaseException):
    """No `except Exception` in a constructor stops it."""


class _Budget(TorchFunctionMode):
    """Counts the values that this thread allocates. torch's module hooks see every thread's."""

    def __init__(self, values: int) -> None:
        super().__init__()
        self._left = values

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if func in _ALLOCATIONS:
            self._left -= result.numel()
            if self._left < 0:
                raise _TooMany
        return result


def build_within_limits(build: Callable[[], T], weights: Path | None = None) -> T:
    """Call `build`. A large network is first counted, and compared with the file of its weights."""
    random_state = torch.get_rng_state()
    try:
        with _Budget(_BUILT_UNCOUNTED):
            return build()
    except _TooMany:
        pass
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
    require_within_limits(build, weights.stat().st_size if weights else None)
    if not weights:  # then those that are drawn count, and must not depend on the first try
        torch.set_rng_state(random_state)
    return build()


def require_within_limits(build: Callable[[], object], bytes_of_weights: int | None) -> None:
    memory = physical_memory()
    limits = {"the limit": MAX_PARAMETERS, "all that this machine's memory holds": memory // 4}
    if bytes_of_weights is not None:
        limits["more than its file of weights can hold"] = max(bytes_of_weights, _BUILT_UNCOUNTED)
    reason, most = min(limits.items(), key=lambda limit: limit[1])
    try:
        with OwnGenerator(), torch.device("meta"), _Budget(most):  # meta stores no values
            build()
    except _TooMany:
        cause = f"the model has over {most:,} parameters, which is {reason}"
        raise UserError(cause, cure="Check its layers and widths.") from None
