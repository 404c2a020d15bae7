"""What a fork keeps in attributes of its own, such as a teacher, as part of a snapshot."""

import logging
from typing import Any

import numpy as np
from torch import Tensor

from asrkit.compat.forks.views import IteratorView, OptimizerView

logger = logging.getLogger(__name__)
_SCALARS = (type(None), bool, int, float, str)


class OwnState:
    def __init__(self, attributes: dict[str, Any]) -> None:
        self._attributes = attributes
        self._at_start: dict[str, Any] = {}
        self._awaited: dict[str, Any] = {}  # states of what the fork has not made again yet
        self._not_ours: list[object] = []

    def begin(self, saved_elsewhere: list[object]) -> None:
        """Note what the newly built fork holds. What stays unchanged may be an option's value,
        which a resumed run may change, and so is not saved.
        """
        self._at_start, self._not_ours = dict(self._attributes), saved_elsewhere

    def state_dict(self) -> dict[str, Any]:
        values, states = {}, dict(self._awaited)
        for name, value in self._attributes.items():
            is_as_at_start = name in self._at_start and value is self._at_start[name]
            if isinstance(value, IteratorView | OptimizerView) or any(
                value is other for other in self._not_ours
            ):
                continue
            if hasattr(value, "state_dict") and hasattr(value, "load_state_dict"):
                states[name] = value.state_dict()
            elif is_as_at_start and isinstance(value, _SCALARS):
                continue
            elif _is_plain(value := value.item() if isinstance(value, np.generic) else value):
                values[name] = value
            elif not is_as_at_start:
                logger.warning("snapshots cannot hold the updater's %s, so resuming loses it", name)
                self._at_start[name] = value
        return {"values": values, "states": states}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, value in state["values"].items():
            match self._attributes.get(name), value:
                case Tensor() as own, Tensor():
                    own.data = value.to(own.device)  # which an optimiser of the fork's may hold
                case _:
                    self._attributes[name] = value
        self._awaited = dict(state["states"])
        for name, value in self._attributes.items():
            self.restore_late(name, value)

    def restore_late(self, name: str, value: Any) -> None:
        """Load an attribute's saved state. Many forks make their teacher only in `update_core`."""
        if name in self._awaited and hasattr(value, "load_state_dict"):
            value.load_state_dict(self._awaited.pop(name))


def _is_plain(value: object) -> bool:
    """Whether it can be loaded without running code."""
    if type(value) is dict:
        return all(map(_is_plain, value.items()))
    if type(value) is list or type(value) is tuple:
        return all(map(_is_plain, value))
    return type(value) in _SCALARS or isinstance(value, Tensor)
