"""Networks that help in training, such as a teacher, and keep their precision."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

import torch
from torch import nn

Model = TypeVar("Model", bound=nn.Module)


class FullPrecision(nn.Module):
    """A module that is left as it is when the weights around it become fp16."""


class Frozen(FullPrecision, Generic[Model]):
    """A copy of a model that takes no gradients, and stays in eval mode."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model: Model = copy.deepcopy(model).requires_grad_(False)
        self.eval()

    def train(self, mode: bool = True) -> "Frozen[Model]":
        return super().train(False)

    @contextmanager
    def inference_mode(self) -> Iterator[torch.dtype]:
        """Turn gradients and autocast off, and give the type that the model's input must have."""
        weight = next(self.model.parameters())
        with torch.no_grad(), torch.autocast(weight.device.type, enabled=False):
            yield weight.dtype
