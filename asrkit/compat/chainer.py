"""`CustomUpdater` as the updater of a `chainer.training.Trainer`."""

import importlib
import io
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from asrkit.data.stream import BatchStream
from asrkit.errors import UserError
from asrkit.formats.training_log import VALIDATION
from asrkit.stored.versions import VERSION_KEY, require_readable
from asrkit.training.generators import OwnGenerators
from asrkit.training.optimizer import Optimizer
from asrkit.training.tally import Tally
from asrkit.training.updater import CustomUpdater
from asrkit.training.validation import validate
from asrkit.weights import files

FORMAT_VERSION = 1


class OptimizerView:
    """What extensions such as `observe_lr` and `ExponentialShift` read and set.

    Setting any other attribute is an error, since it would have no effect.
    """

    __slots__ = ("_optimizer",)

    def __init__(self, optimizer: Optimizer) -> None:
        self._optimizer = optimizer

    @property
    def lr(self) -> float:
        """The learning rate of the latest update. Setting it sets the base of the schedule."""
        return self._optimizer.scheduled_rate()

    @lr.setter
    def lr(self, rate: float) -> None:
        self._optimizer.options = replace(self._optimizer.options, lr=float(rate))


class ChainerUpdater:
    """Has the interface of Chainer's `StandardUpdater`. An iteration is one window."""

    def __init__(
        self, updater: CustomUpdater, validation: BatchStream, generators: OwnGenerators
    ) -> None:
        try:
            self._report = importlib.import_module("chainer").report
        except ImportError as error:
            cure = "See docs/migration.md for versions that work."
            raise UserError(f"this needs Chainer ({error})", cure=cure) from None
        self.updater = updater
        self.validation = validation
        self.previous_epoch_detail: float | None = None
        self._generators = generators
        self._parts: dict[str, Any] = {
            "objective": updater.objective,  # first, since optimisers copy its weights
            "updater": updater,
            "generators": generators,
        }

    def update(self) -> None:
        updater, self.previous_epoch_detail = self.updater, self.epoch_detail
        with self._generators.in_use():
            updater.update()
        means, updater.tally = updater.tally.means(), Tally()
        self._report({f"main/{name}": mean for name, mean in means.items()})

    @property
    def iteration(self) -> int:
        return self.updater.iteration + self.updater.skipped  # triggers count on each call

    @property
    def epoch(self) -> int:
        return self.updater.epoch

    @property
    def epoch_detail(self) -> float:
        return self.updater.epoch_detail

    @property
    def is_new_epoch(self) -> bool:
        return self.iteration > 0 and self.epoch == self.epoch_detail

    def get_iterator(self, name: str) -> BatchStream:
        return self.updater.get_iterator(name)

    def get_optimizer(self, name: str) -> OptimizerView:
        return OptimizerView(self.updater.get_optimizer(name))

    def get_all_optimizers(self) -> dict[str, Any]:
        """Return no optimisers: the trainer wants their Chainer links, and ours have none."""
        return {}

    def connect_trainer(self, trainer: Any) -> None: ...

    def finalize(self) -> None:
        for stream in self.updater.objective.streams.values():
            stream.close()

    def serialize(self, serializer: Callable[[str, Any], Any]) -> None:
        """Save or load, as the serializer does, the whole state as one array of bytes."""
        if isinstance(serializer, importlib.import_module("chainer").Serializer):
            state = {name: part.state_dict() for name, part in self._parts.items()}
            state |= {VERSION_KEY: FORMAT_VERSION, "previous": self.previous_epoch_detail}
            torch.save(state, buffer := io.BytesIO())
            serializer("asrkit", np.frombuffer(buffer.getvalue(), np.uint8))
            return
        stored = io.BytesIO(serializer("asrkit", None).tobytes())
        state = torch.load(stored, map_location="cpu", weights_only=True)
        require_readable(state, FORMAT_VERSION, "the snapshot")
        files.require_fit(state["objective"], self.updater.objective.state_dict(), "the snapshot")
        for name, part in self._parts.items():
            part.load_state_dict(state[name])
        self.previous_epoch_detail = state["previous"]

    # Extensions, in place of Chainer's `Evaluator` and `snapshot_object`

    def evaluator(self) -> Callable[[Any], None]:
        """Return an extension that reports `validation/main/loss` and the like after each epoch."""

        def validation(trainer: Any) -> None:
            with self._generators.in_use():
                scores = validate(self.updater, self.validation)
            self._report({VALIDATION + name: score for name, score in scores.items()})

        training = importlib.import_module("chainer.training")
        return training.make_extension((1, "epoch"), priority=training.PRIORITY_WRITER)(validation)

    def weights_saver(self, name: str) -> Callable[[Any], None]:
        """Return an extension that saves the weights in the trainer's directory, for decoding."""

        def save_weights(trainer: Any) -> None:
            weights = {key: value.cpu() for key, value in self.updater.model.state_dict().items()}
            files.save(Path(trainer.out) / name.format(trainer), weights)

        training = importlib.import_module("chainer.training")
        return training.make_extension((1, "epoch"))(save_weights)
