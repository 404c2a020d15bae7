"""Methods: objectives that hold another and add to it, so that they stack."""

import re
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, ClassVar, cast

from torch import Tensor, nn

from asrkit.data.batch import SpeechBatch
from asrkit.errors import UserError, some
from asrkit.families.heads.interface import Outputs
from asrkit.families.interface import AsrModel
from asrkit.objectives.supervised import HybridObjective
from asrkit.objectives.task import AsrTask
from asrkit.training.clock import Clock
from asrkit.training.frozen import Frozen
from asrkit.training.objective import MAIN, Objective

_SHARED = {"model", "second_model", "width", "streams", "terms", "optimizers", "turns"}


class Method(Objective):
    """Adds to the objective that it holds, and forwards to it all that a subclass leaves alone.

    A whole stack has one `model` and one set of `streams`, `terms`, `optimizers` and `turns`.
    A method measures the batches of the main stream and of its own, and never another method's.
    """

    model: AsrModel
    needs_trained_model: ClassVar[bool] = False

    @dataclass(frozen=True)
    class Options:
        """A method without options"""

    def __init__(self, objective: Objective, task: AsrTask, options: Any) -> None:
        nn.Module.__init__(self)  # what an objective declares is the held one's
        self.objective = objective
        self.task = task
        self.options = options
        self._held_streams = {stream.name for stream in objective.streams.values()}
        self._were_training = set()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.objective, name) if name in _SHARED else super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _SHARED:
            setattr(self.objective, name, value)
        else:
            super().__setattr__(name, value)

    @property
    def supervised(self) -> HybridObjective:
        """The objective at the bottom of the stack."""
        held = self.objective
        return held if isinstance(held, HybridObjective) else cast(Method, held).supervised

    def outputs(self, batch: SpeechBatch) -> Outputs:
        """Return the encoder's and CTC's outputs, which the whole stack computes once."""
        return self.supervised.outputs(batch)

    def own_counts(self, batch: Any) -> dict[str, float]:
        """Return what this method's sums will be divided by, before the forward pass."""
        return {}

    def own_sums(self, batch: Any, clock: Clock) -> dict[str, Tensor]:
        """Return the sum over the batch for each of `own_counts`."""
        return {}

    def counts(self, batch: Any) -> dict[str, float]:
        held = self.objective.counts(batch) if batch.stream in self._held_streams else {}
        own = self.own_counts(batch) if self._measures(batch.stream) else {}
        if taken := sorted(own.keys() & {*held, "loss"}):
            cause = f"it measures {some(taken)}, which the stack already does"
            raise UserError(cause, where=type(self).__name__, cure="Choose another name.")
        return held | own

    def sums(self, batch: Any, clock: Clock) -> dict[str, Tensor]:
        with self.forward_pass():
            held = self.objective.sums(batch, clock) if batch.stream in self._held_streams else {}
            return held | (self.own_sums(batch, clock) if self._measures(batch.stream) else {})

    def _measures(self, stream: str) -> bool:
        return stream == MAIN or stream not in self._held_streams

    def forward_pass(self) -> AbstractContextManager[None]:
        return self.objective.forward_pass()

    def weights(self, counts: Mapping[str, float], clock: Clock) -> dict[str, float]:
        return self.objective.weights(counts, clock)

    def resting(self, clock: Clock) -> Iterable[nn.Parameter]:
        return self.objective.resting(clock)

    def ema_teacher(self) -> Frozen[Any] | None:
        return self.objective.ema_teacher()

    def networks(self) -> dict[str, nn.Module]:
        return self.objective.networks()

    def before_first_update(self, batch: Any) -> None:
        self.objective.before_first_update(batch)

    def after_update(self, clock: Clock) -> None:
        self.objective.after_update(clock)

    def symptoms(self, validation: Mapping[str, float]) -> list[str]:
        return self.objective.symptoms(validation)

    def collapse(self, recent: Mapping[str, float], clock: Clock) -> str | None:
        return self.objective.collapse(recent, clock)

    def state_dict(self, **nesting: Any) -> dict[str, Any]:  # type: ignore[override]
        """Name a stack's state as one objective's, whatever method holds it and at what depth."""
        state = super().state_dict(**nesting)
        if nesting.get("prefix"):
            return state
        return {flat: state[nested] for flat, nested in _flat_names(state).items()}

    def load_state_dict(self, state_dict: Mapping[str, Any], *args: Any, **kwargs: Any) -> Any:
        nested = _flat_names(super().state_dict())
        state = {nested.get(name, name): value for name, value in state_dict.items()}
        return super().load_state_dict(state, *args, **kwargs)


def _flat_names(nested: Iterable[str]) -> dict[str, str]:
    """Map flat names to nested ones. Where two methods use one name, the inner stays nested."""
    names: dict[str, str] = {}
    for name in sorted(nested, key=lambda name: name.count("objective.")):
        flat = re.sub(r"^(objective\.)+", "", name)
        names[name if flat in names else flat] = name
    return names
