"""Running a fork of ESPnet1's updater in our loop. Its arithmetic is its own, faults included."""

import math
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from types import MethodType
from typing import Any, Protocol, TypeVar

from torch import Tensor, nn

from asrkit.compat.forks.batches import RawBatch, converts_for_itself
from asrkit.compat.forks.constructor import construct
from asrkit.compat.forks.loss_scaler import LossScaler, all_finite, set_gradient, will_skip
from asrkit.compat.forks.own_state import OwnState
from asrkit.compat.forks.views import IteratorView, OptimizerView
from asrkit.compat.reporter import reports_of
from asrkit.data.batch import Batch, SpeechBatch
from asrkit.errors import UserError, some
from asrkit.training.objective import MAIN, Objective
from asrkit.training.optimizer import OptimizerOptions
from asrkit.training.ranks import Ranks
from asrkit.training.tally import Tally
from asrkit.training.updater import CustomUpdater, UpdaterOptions

T = TypeVar("T")
SUB, TTS = "sub", "tts_opt"
_CURES = {SUB: "Give --unlabeled-json.", TTS: "Give --tts-init, or --tts-opt-mods."}
_MAX_IDLE_CALLS = 1000


class Fork(Protocol):
    """What the runner uses of a subclass of `asrkit.compat.espnet1.CustomUpdater`."""

    args: Namespace
    iteration: int

    def update(self) -> None: ...

    def converter(self, batch: Any) -> Any: ...


class ForkRunner(CustomUpdater):
    can_try_a_batch = False  # only the fork knows its forward pass

    def __init__(
        self,
        kind: type[Fork],
        arguments: Mapping[str, Any],
        objective: Objective,
        options: UpdaterOptions,
        optimizer_options: OptimizerOptions,
        ranks: Ranks,
    ) -> None:
        super().__init__(objective, options, optimizer_options, ranks)
        self._name = kind.__name__
        if ranks.share.size > 1:
            cure = "Use one process, or write an objective instead."
            raise UserError("a fork does not sum its gradients", where=self._name, cure=cure)
        self._scaler = LossScaler(self.precision, options.train_dtype, ranks.device, self._on_skip)
        self._is_raw = converts_for_itself(kind.__mro__[:-2])  # all but our base and `object`
        self._iterators = {n: IteratorView(s, self._drawn) for n, s in objective.streams.items()}
        self._views = {
            name: OptimizerView(optimizer, partial(self._on_step, name), self._on_skip)
            for name, optimizer in self.optimizers.items()
        }
        self._views[MAIN].target = getattr(self.model, "reporter", self.model)
        self._window: list[Batch] = []
        self._reports = Tally()  # of one call
        self._has_skipped = False
        if type(self.model).forward is nn.Module.forward:
            self.model.forward = MethodType(self._forward, self.model)  # a copy gets its own
        self._build_fork(kind, arguments)

    def _build_fork(self, kind: type[Fork], arguments: Mapping[str, Any]) -> None:
        options, device = self.options, self.ranks.device
        self.fork = fork = object.__new__(kind)
        self.own_state = OwnState(vars(fork))
        vars(fork).update(
            _runner=self,
            args=Namespace(**arguments),
            model=self.model,
            device=device,
            ngpu=int(device.type == "cuda"),
            accum_grad=options.accum_grad,
            grad_clip_threshold=options.grad_clip or math.inf,
            grad_noise=options.grad_noise,
            use_apex=options.train_dtype in ("O0", "O1", "O2", "O3"),
        )
        with self._scaler.in_charge():
            construct(fork, self._known())
        self.own_state.begin(saved_elsewhere=[self, *self.objective.modules()])

    def _known(self) -> dict[str, Any]:
        """What a constructor may ask for by name."""
        known = vars(self.fork.args) | vars(self.fork) | {"converter": self.fork.converter}
        known |= {"train_iter": self._iterators[MAIN], "iterator": self._iterators}
        known |= {"optimizer": self._views[MAIN], TTS: self._views.get(TTS)}
        if second := self.objective.second_model:
            known |= {"tts_model": second, "models": (self.model, second)}
        return known

    def update(self) -> bool:
        """Call the fork until it steps, drops a window or ends the epoch."""
        updates, epoch, idle_calls = self.clock.updates, self.epoch, 0
        if not self.objective.training:
            self.objective.train()
        self._window, self._has_skipped = [], False
        while self.clock.updates == updates and self.epoch == epoch and not self._has_skipped:
            self.clock.epoch = position = self.epoch_detail
            with self._scaler.in_charge(), self.precision.autocast(), self._reporting():
                self.fork.update()
            vars(self.model).pop("hs_pad", None)  # with its graph, the model could not be copied
            idle_calls = idle_calls + 1 if self.epoch_detail == position else 0
            if idle_calls == _MAX_IDLE_CALLS:
                raise UserError("it neither takes a batch nor steps", where=self._name)
        if self._has_skipped and self.clock.updates == updates:
            self.count_skip(self._window)
        return self.clock.updates > updates

    # What the fork calls

    def iterator_named(self, name: str) -> IteratorView:
        return self._named(self._iterators, name, "iterator")

    def optimizer_named(self, name: str) -> OptimizerView:
        is_the_cycles = name == TTS and name not in self._views and "tts" in self._views
        return self._named(self._views, "tts" if is_the_cycles else name, "optimiser")

    def report(self, values: Mapping[str, Any]) -> None:
        numbers = {name: value for name, value in values.items() if value is not None}
        self._reports.add(numbers, dict.fromkeys(numbers, 1))

    def _named(self, parts: Mapping[str, T], name: str, kind: str) -> T:
        if name not in parts:
            cure = _CURES.get(name, f"There is {some(parts)}.")
            raise UserError(f"it asks for the {kind} '{name}'", where=self._name, cure=cure)
        return parts[name]

    def _drawn(self, batch: SpeechBatch) -> Sequence[Any]:
        self._window.append(batch)
        return RawBatch(batch, self._as_tensors) if self._is_raw else self._as_tensors(batch)

    def _as_tensors(self, batch: SpeechBatch) -> tuple[Tensor, ...]:
        return self.converter(batch).as_espnet_tensors(getattr(self.model, "subsample", [1])[0])

    def _forward(self, model: nn.Module, xs_pad: Tensor, ilens: Tensor, ys_pad: Tensor) -> Tensor:
        """`model(*x)` for a model of ours, or the fork's copy of one: its objective's loss."""
        objective, batch = self.objective, SpeechBatch.of_espnet_tensors(xs_pad, ilens, ys_pad)
        is_student = model is self.model and batch.token_lengths.any()
        objective.model = model
        hook = model.get_submodule("encoder").register_forward_hook(
            lambda _, __, encoded: setattr(model, "hs_pad", encoded.frames)  # as in ESPnet1
        )
        try:
            counts = objective.counts(batch)
            sums = self.measure(batch, self._reports if is_student else Tally())
            loss = self.weigh(sums, objective.weights(counts, self.clock), counts)[MAIN]
        finally:
            objective.model = self.model
            hook.remove()
        if is_student:
            self._reports.add({"loss": loss}, {"loss": 1})
        return loss

    def _on_step(self, name: str) -> None:
        if not all_finite(self.optimizers[name].parameters):
            weights = self.objective.named_parameters()
            bad = [key.removeprefix("model.") for key, value in weights if not all_finite([value])]
            raise UserError(
                f"its step after update {self.clock.updates} left {some(bad)} not finite",
                where=self._name,
                cure="Have it skip a step whose gradient norm is infinite, and not only NaN.",
            )
        if name == MAIN:
            for hook in self.gradient_hooks:
                hook()
            self.clock.updates += 1
            self.skipped_in_a_row.clear()
            self.objective.after_update(self.clock)

    def _on_skip(self) -> None:
        self._has_skipped = True

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        """Log what one call reports, and else its model's loss, unless that is not finite."""
        self._reports, losses = Tally(), list[Any]()
        hook = self.model.register_forward_hook(lambda _, __, output: losses.append(output))
        second = self.objective.second_model
        with hook, reports_of({"": self.model} | ({"tts_": second} if second else {})) as told:
            yield
        self.report(told)
        if "loss" not in self._reports.sums:
            for loss in (loss for loss in losses if isinstance(loss, Tensor)):
                self.report({"loss": loss.mean()})
        if all(map(math.isfinite, self._reports.means().values())):
            self.tally.add(self._reports.sums, self._reports.counts)

    # A snapshot may fall within a window, where the fork lets one run past the epoch's end.

    def state_dict(self) -> dict[str, Any]:
        own = {
            "attributes": self.own_state.state_dict(),
            "gradients": [parameter.grad for parameter in self.objective.parameters()],
            "views": {name: view.state_dict() for name, view in self._views.items()},
            "will_skip": [name for name, view in self._views.items() if will_skip(view)],
        }
        return super().state_dict() | {"fork": own}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        if not (own := state.get("fork")):
            self.fork.iteration = self.clock.updates
            return
        self.own_state.load_state_dict(own["attributes"])
        for parameter, gradient in zip(self.objective.parameters(), own["gradients"], strict=True):
            set_gradient(parameter, gradient)
        for name, view in self._views.items():
            view.load_state_dict(own["views"][name])
        for name in own["will_skip"]:
            self._scaler.skip_next_step(self._views[name])
