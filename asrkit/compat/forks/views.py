"""Our streams and optimisers, with the members that ESPnet1's had."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch

from asrkit.compat.forks.loss_scaler import all_finite
from asrkit.data.batch import SpeechBatch
from asrkit.data.stream import BatchStream
from asrkit.training.optimizer import Optimizer


class IteratorView:
    def __init__(
        self, stream: BatchStream, convert: Callable[[SpeechBatch], Sequence[Any]]
    ) -> None:
        self._stream, self._convert = stream, convert
        self.len = stream.epoch_length

    def __len__(self) -> int:
        return self.len

    def __iter__(self) -> "IteratorView":
        return self

    def __next__(self) -> Sequence[Any]:
        batch = next(self._stream)
        assert isinstance(batch, SpeechBatch)
        return self._convert(batch)

    next = __next__

    @property
    def epoch(self) -> int:
        return self._stream.epoch

    @property
    def epoch_detail(self) -> float:
        return self._stream.epoch_detail

    @property
    def current_position(self) -> int:
        return self._stream.position

    @property
    def is_new_epoch(self) -> bool:
        return self.epoch > 0 and self.current_position == 0


class OptimizerView:
    """It follows its schedule until the fork sets a learning rate in `param_groups` itself."""

    def __init__(
        self, optimizer: Optimizer, on_step: Callable[[], None], on_skip: Callable[[], None]
    ) -> None:
        self._optimizer, self._on_step, self._on_skip = optimizer, on_step, on_skip
        self.parameters = optimizer.parameters
        self.rate = optimizer.scheduled_rate
        self.target: object = None  # whom Chainer's reporter takes for "main"
        self.is_scheduled = True
        self._has_stepped = False
        self._scheduled_rate = self.param_groups[0]["lr"] = self.rate()
        if optimizer.options.opt == "noam":
            self.optimizer = self  # ESPnet1's NoamOpt wraps the real one

    @property
    def param_groups(self) -> list[dict[str, Any]]:
        return self._optimizer.param_groups

    @property
    def _step(self) -> int:
        return self._optimizer.steps

    @property
    def _rate(self) -> float:
        return self._optimizer.rate

    def step(self) -> None:
        own = self._optimizer
        if own.options.opt != "noam" and own.rate != self._scheduled_rate:  # as NoamOpt overwrites
            self.is_scheduled = False
        if not self.is_scheduled:
            own.options = replace(
                own.options, lr=own.rate, lr_schedule="constant", warmup_updates=0
            )
        with torch.autocast(self.parameters[0].device.type, enabled=False):
            own.step()
        self._scheduled_rate, self._has_stepped = own.rate, True
        self._on_step()

    def zero_grad(self, set_to_none: bool = True) -> None:
        gradients = [p.grad for p in self.parameters if p.grad is not None]
        if not (self._has_stepped or all_finite(gradients)):
            self._on_skip()
        self._has_stepped = False
        self._optimizer.zero_grad()

    def state_dict(self) -> dict[str, Any]:
        """Return the view's state, which is saved beside the optimiser's own."""
        rates = {"rate": self._optimizer.rate, "scheduled_rate": self._scheduled_rate}
        return rates | {"is_scheduled": self.is_scheduled, "has_stepped": self._has_stepped}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.param_groups[0]["lr"], self._scheduled_rate = state["rate"], state["scheduled_rate"]
        self.is_scheduled, self._has_stepped = state["is_scheduled"], state["has_stepped"]
