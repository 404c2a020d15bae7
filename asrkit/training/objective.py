"""The objective: *what* is minimised. The updater owns *how*."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from asrkit.data.stream import BatchStream
from asrkit.training.clock import Clock
from asrkit.training.frozen import Frozen
from asrkit.training.optimizer import OptimizerOptions

MAIN = "main"


@dataclass(frozen=True)
class Term:
    """A part of the loss, and the optimiser whose parameters its gradient reaches."""

    weight: float = 1.0
    optimizer: str = MAIN


@dataclass(frozen=True)
class OptimizerSpec:
    """A further optimiser. "main" always exists, and trains whatever no other claims."""

    parameters: Iterable[nn.Parameter]
    options: OptimizerOptions
    start: int = 0  # it rests until there have been this many updates


class Objective(nn.Module, ABC):
    """Declares data, networks and loss terms, and measures batches.

    Being a module, whatever it holds is moved, cast, saved and resumed: further networks,
    buffers, and anything given by `get_extra_state`.
    """

    needs_trial_validation = False  # only running it shows whether it works, and what it reports

    def __init__(self, model: nn.Module, stream: BatchStream, width: int = 1) -> None:
        super().__init__()
        self.model = model  # what is decoded afterwards
        self.width = width  # the model's, which scales Noam's rate
        self.streams = {MAIN: stream}  # each gives a batch per step; "main" defines the epoch
        self.terms: dict[str, Term] = {}
        self.optimizers: dict[str, OptimizerSpec] = {}
        self.turns: list[str] = []  # optimisers that step first, each after a pass of its own
        self.second_model: nn.Module | None = None  # a fork's, such as its TTS
        self._were_training: set[nn.Module] = set()

    def train(self, mode: bool = True) -> "Objective":
        """Set the mode, but leave a wholly frozen module in eval mode if it was put there."""
        if self.training:
            self._were_training = {module for module in self.modules() if module.training}
        super().train(mode)
        for module in self.modules():
            if module.training and module not in self._were_training and _is_frozen(module):
                module.eval()
        return self

    @abstractmethod
    def counts(self, batch: Any) -> dict[str, float]:
        """Return what each sum is divided by, such as frames, before the forward pass."""

    @abstractmethod
    def sums(self, batch: Any, clock: Clock) -> dict[str, Tensor]:
        """Return the batch's sum for each count. Names that are not terms are only logged."""

    def forward_pass(self) -> AbstractContextManager[None]:
        """Return the scope of one call of `sums`, in which its parts share what they compute."""
        return nullcontext()

    def weights(self, counts: Mapping[str, float], clock: Clock) -> dict[str, float]:
        """The terms' weights for a window with these counts. Override it to ramp one."""
        return {name: term.weight for name, term in self.terms.items()}

    def resting(self, clock: Clock) -> Iterable[nn.Parameter]:
        """Parameters that take no gradient in this window, and so stay as they are."""
        return ()

    def ema_teacher(self) -> Frozen[Any] | None:
        """Return the model's moving average, if one is kept. It is validated beside the model."""
        return None

    def networks(self) -> dict[str, nn.Module]:
        """The parts of a snapshot that can be loaded on their own."""
        return {"model": self.model} | ({"tts": self.second_model} if self.second_model else {})

    def before_first_update(self, batch: Any) -> None:
        """Initialise weights from the first batch. A resumed run does not call this."""

    def after_update(self, clock: Clock) -> None:
        """Called after each successful update, and never after a skipped one."""

    def symptoms(self, validation: Mapping[str, float]) -> list[str]:
        """Warnings that these validation results deserve, long after warm-up."""
        return []

    def collapse(self, recent: Mapping[str, float], clock: Clock) -> str | None:
        """Say why training must stop before it saves, if the recent updates' means show a cause."""
        return None


def _is_frozen(module: nn.Module) -> bool:
    return {parameter.requires_grad for parameter in module.parameters()} == {False}
