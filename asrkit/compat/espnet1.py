"""What a fork of ESPnet1's updater imports. `asr_train.py --updater FILE:Class` then runs it."""

import math
from argparse import Namespace
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from asrkit.compat import amp
from asrkit.compat.forks.batches import RawBatch
from asrkit.compat.forks.runner import ForkRunner

__all__ = ["CustomUpdater", "add_gradient_noise", "recursive_to"]


def recursive_to(value: Any, device: torch.device | None) -> Any:
    """Move the tensors, however they are nested in tuples, lists and dictionaries."""
    if isinstance(value, torch.Tensor):
        return value.to(device)
    if isinstance(value, RawBatch):
        value = value.tensors()
    if isinstance(value, dict):
        return {key: recursive_to(item, device) for key, item in value.items()}
    if isinstance(value, tuple | list):
        moved = [recursive_to(item, device) for item in value]
        return tuple(moved) if isinstance(value, tuple) else moved
    return value


def add_gradient_noise(
    model: nn.Module,
    iteration: int,
    duration: int = 100,
    eta: float = 1.0,
    scale_factor: float = 0.55,
) -> None:
    """Add Gaussian noise of deviation eta · (iteration // duration + 1) ^ -scale_factor."""
    deviation = eta / (iteration // duration + 1) ** scale_factor
    for gradient in (p.grad for p in model.parameters() if p.grad is not None):
        gradient.add_(torch.randn_like(gradient), alpha=deviation)


class CustomUpdater:
    """The base of a fork, whose `update_core` is called for each batch and does its own step.

    All that is listed here is in place before a subclass's `__init__` runs.
    """

    model: nn.Module
    device: torch.device
    ngpu: int
    accum_grad: int
    grad_clip_threshold: float
    grad_noise: bool
    use_apex: bool
    use_ddp = False
    args: Namespace  # every option of the run. One that is no attribute here is found there
    forward_count = 0
    iteration = 0  # the fork's own count. The run counts the optimiser's real steps
    _runner: ForkRunner

    def __init__(self, *arguments: object, **keywords: object) -> None:
        """Takes whatever a subclass hands on, since it has all that already."""

    def update(self) -> None:
        self.update_core()
        if self.forward_count == 0:
            self.iteration += 1

    def update_core(self) -> None:
        """Train on one batch as ESPnet1 does, for a fork that only adds to that."""
        batches, optimizer = self.get_iterator("main"), self.get_optimizer("main")
        share = self.model(*self.converter(next(batches))[:3]).mean() / self.accum_grad
        if self.use_apex:
            with amp.scale_loss(share, optimizer) as scaled:
                scaled.backward()
        else:
            share.backward()
        if self.grad_noise:
            add_gradient_noise(self.model, self.iteration)
        self.forward_count = (
            0 if batches.is_new_epoch else (self.forward_count + 1) % self.accum_grad
        )
        if self.forward_count == 0:
            norm = nn.utils.clip_grad_norm_(self.model.parameters(), self.grad_clip_threshold)
            if not math.isnan(norm):
                optimizer.step()
            optimizer.zero_grad()

    def get_iterator(self, name: str) -> Any:
        return self._runner.iterator_named(name)

    def get_optimizer(self, name: str) -> Any:
        return self._runner.optimizer_named(name)

    def converter(self, batch: Any, device: torch.device | None = None) -> Any:
        """Return (xs_pad, ilens, ys_pad), and any speaker vectors, on the device."""
        return recursive_to(batch, self.device if device is None else device)

    def report(self, values: Mapping[str, Any]) -> None:
        """Put numbers in the log, as main/<name>."""
        self._runner.report(values)

    @property
    def epoch(self) -> int:
        return self.get_iterator("main").epoch

    @property
    def epoch_detail(self) -> float:
        return self.get_iterator("main").epoch_detail

    @property
    def is_new_epoch(self) -> bool:
        return self.get_iterator("main").is_new_epoch

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(vars(self)["args"])[name]
        except KeyError:
            cause = f"{type(self).__name__} has no attribute, and the run no option, '{name}'"
            raise AttributeError(cause) from None

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        self._runner.own_state.restore_late(name, value)
