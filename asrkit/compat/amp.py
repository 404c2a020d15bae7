"""apex's `amp`, for a fork's `update_core`. `--train-dtype` chooses the level."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
from torch import Tensor

from asrkit.compat.forks.loss_scaler import LossScaler, parameters_of
from asrkit.errors import UserError

__all__ = [
    "disable_casts",
    "initialize",
    "load_state_dict",
    "master_params",
    "scale_loss",
    "state_dict",
]


@contextmanager
def scale_loss(
    loss: Tensor, optimizers: Any, loss_id: int = 0, model: Any = None, delay_unscale: bool = False
) -> Iterator[Tensor]:
    """Yield the scaled loss. On exit the gradients are unscaled, and added to the earlier ones.

    After an overflow the scale is halved, and each optimiser's next step is skipped. All losses
    share one scale, and unscaling is never delayed, which changes no sum.
    """
    listed = optimizers if isinstance(optimizers, list | tuple) else [optimizers]
    with LossScaler.current().scaling(listed) as scale:
        yield loss.to(torch.promote_types(loss.dtype, torch.float32)) * scale


def master_params(optimizer: Any) -> Iterator[Tensor]:
    """The tensors whose gradients are to be clipped."""
    return iter(parameters_of(optimizer))


def initialize(
    models: Any, optimizers: Any = None, enabled: bool = True, opt_level: str = "O1", **_: object
) -> Any:
    """Check the level, since the run has already set up its precision."""
    if enabled and opt_level != (level := LossScaler.current().level):
        cause = f"amp.initialize asks for {opt_level}, and train-dtype is {level}"
        raise UserError(cause, cure=f"Give --train-dtype {opt_level}.")
    return models if optimizers is None else (models, optimizers)


def disable_casts() -> AbstractContextManager[Any]:
    return torch.autocast(LossScaler.current().device.type, enabled=False)


def state_dict() -> dict[str, Any]:
    """Return the loss scale in apex's layout. Snapshots hold it without being asked."""
    state = LossScaler.current().precision.state_dict()
    return {"loss_scaler0": {"loss_scale": state["scale"], "unskipped": state["clean"]}}


def load_state_dict(state: dict[str, Any]) -> None:
    scale, clean = (state["loss_scaler0"][key] for key in ("loss_scale", "unskipped"))
    LossScaler.current().precision.load_state_dict(
        {"dynamic": True, "scale": scale, "clean": clean}
    )
