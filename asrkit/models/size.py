"""Refusing a network that is too large, before it takes the time and memory to build."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import torch
from torch import nn

from asrkit.config.limits import MOST_PARAMETERS
from asrkit.errors import UserError, is_out_of_memory

T = TypeVar("T")
_BUILT_UNCOUNTED = 100_000_000  # parameters, which take about a second


class _TooMany(BaseException):
    """No `except Exception` in a constructor stops it."""


def build_within_limits(build: Callable[[], T], weights: Path | None = None) -> T:
    """Call `build`. A large network is first counted, and compared with the file of its weights."""
    random_state = torch.get_rng_state()
    try:
        return _build_up_to(_BUILT_UNCOUNTED, build)
    except _TooMany:
        pass
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
    require_within_limits(build, weights.stat().st_size if weights else None)
    torch.set_rng_state(random_state)
    return build()


def require_within_limits(build: Callable[[], object], bytes_of_weights: int | None) -> None:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    limits = {"the limit": MOST_PARAMETERS, "all that this machine's memory holds": memory // 4}
    if bytes_of_weights is not None:
        limits["more than its file of weights can hold"] = max(bytes_of_weights, _BUILT_UNCOUNTED)
    reason, most = min(limits.items(), key=lambda limit: limit[1])
    try:
        with torch.random.fork_rng(devices=[]), torch.device("meta"):  # which stores no values
            _build_up_to(most, build)
    except _TooMany:
        cause = f"the model has over {most:,} parameters, which is {reason}"
        raise UserError(cause, cure="Check its layers and widths.") from None


def _build_up_to(most: int, build: Callable[[], T]) -> T:
    total = 0

    def count(_module: nn.Module, _name: str, parameter: nn.Parameter) -> None:
        nonlocal total
        if (total := total + parameter.numel()) > most:
            raise _TooMany

    with nn.modules.module.register_module_parameter_registration_hook(count):
        return build()
