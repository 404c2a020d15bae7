"""`CustomUpdater`: *how* an objective is minimised, the same for every objective."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor

from asrkit.config import option
from asrkit.data.batch import B, Batch
from asrkit.data.stream import BatchStream
from asrkit.errors import UserError, some
from asrkit.training.clock import Clock
from asrkit.training.gradient_sum import GradientSum
from asrkit.training.noise import GradientNoise, NoiseOptions
from asrkit.training.objective import MAIN, Objective
from asrkit.training.optimizer import Optimizer, OptimizerOptions
from asrkit.training.ownership import optimizer_specs
from asrkit.training.precision import Precision, PrecisionOptions
from asrkit.training.ranks import Ranks
from asrkit.training.tally import Tally

T = TypeVar("T")
_CLIP_EPSILON = 1e-6  # that of torch's clip_grad_norm_, which ESPnet1 calls


@dataclass(frozen=True)
class UpdaterOptions(NoiseOptions, PrecisionOptions):
    """Updater"""

    accum_grad: int = option(
        1,
        "Gradient accumulation: the batches in the window of one update.",
        at_least=1,
        at_most=100_000,
    )
    grad_clip: float = option(
        5.0,
        "Gradient clipping: each optimiser's largest gradient norm; 0 is off.",
        aliases=("gradclip",),
        at_least=0,
    )
    shard_optimizer: bool = option(
        False, "Each process keeps and steps only its share of the optimisers' state (ZeRO)."
    )
    max_skips: int = option(
        30, "Stop after so many updates in a row were skipped for non-finite gradients.", at_least=1
    )


class CustomUpdater:
    """Makes one update from a window of batches, exactly as one large batch would."""

    can_try_a_batch = True

    def __init__(
        self,
        objective: Objective,
        options: UpdaterOptions,
        optimizer_options: OptimizerOptions,
        ranks: Ranks = Ranks(),
    ) -> None:
        self.objective = objective.to(ranks.device)
        self.model = objective.model
        self.options = options
        self.ranks = ranks
        self.clock = Clock()
        self.precision = Precision(options, ranks.device)
        self.noise = GradientNoise(options, objective.streams[MAIN].options.seed, ranks.device)
        self.optimizers = {
            name: Optimizer(
                list(spec.parameters),
                spec.options,
                self.clock,
                width=objective.width,
                start=spec.start,
                copies=self.precision.copies,
                in_bfloat16=self.precision.is_bfloat16,
                sharded_over=ranks if options.shard_optimizer else Ranks(),
            )
            for name, spec in optimizer_specs(objective, optimizer_options).items()
        }
        self.precision.cast(objective)  # after the optimisers have copied the unrounded weights
        self.tally = Tally()  # of the successful windows since it was last taken
        self.skipped = 0
        self.skipped_in_a_row: list[list[str]] = []  # the utterances of each such window
        self.gradient_hooks: list[Callable[[], None]] = []  # see them unscaled and unclipped
        self._has_summed = False
        self._sums: dict[str, GradientSum] = {}  # with several ranks, of each optimiser

    def update(self) -> bool:
        """Work through one window, and return whether it led to an update."""
        skipped = self.skipped
        self.clock.epoch = self.epoch_detail
        if not self.objective.training:
            self.objective.train()
        self.update_core()
        if self.ranks.share.size > 1 and not self._has_summed:
            cause = "its update_core does not sum the gradients, so each process would train alone"
            cure = "Use one process, call super().update_core(), or write an objective instead."
            raise UserError(cause, where=type(self).__name__, cure=cure)
        if self.skipped > skipped:
            return False
        self.clock.updates += 1
        self.skipped_in_a_row.clear()
        self.objective.after_update(self.clock)
        self.precision.after_update()
        return True

    def update_core(self) -> None:
        window = self.next_window()
        counts = self.count(window)
        first = [name for name in self.objective.turns if self.optimizers[name].has_started]
        if all(self.take_turn(turn, window, counts) for turn in (*first, MAIN)):
            self.clear_gradients()
        else:
            self.clock.turn = MAIN
            self.skip(window)

    def take_turn(self, turn: str, window: list[Batch], counts: Mapping[str, float]) -> bool:
        """Pass through the window, and step this turn's optimisers if the gradients are finite."""
        self.clock.turn = turn
        buffers = [buffer.clone() for buffer in self.objective.buffers()]
        optimizers = self.optimizers_reached(counts)
        tally = self.backward(window, counts, self.gradient_sums(optimizers))
        self.unscale(optimizers)
        # The ranks now hold the same gradients, so they agree on what follows.
        norms = self.gradient_norms(optimizers)

        if not all(map(math.isfinite, norms.values())):
            self.restore_buffers(buffers)
            return False
        for name, optimizer in optimizers.items():
            self.clip_and_add_noise(optimizer, norms[name])
            optimizer.step()
            key = "grad_norm" if name == MAIN else f"grad_norm_{name}"
            tally.add({key: norms[name]}, {key: 1})
        self.ranks.synchronize_buffers(self.objective.buffers())
        self.tally.add(tally.sums, tally.counts)
        return True

    def next_window(self) -> list[Batch]:
        """Draw `accum-grad` batches from each stream, or fewer where the epoch ends."""
        steps = min(self.options.accum_grad, self.get_iterator(MAIN).left_in_epoch)
        drawn = [next(stream) for _ in range(steps) for stream in self.objective.streams.values()]
        return [batch for batch in drawn if batch is not None]

    def count(self, window: list[Batch]) -> dict[str, float]:
        """Add up the objective's counts over the window and all ranks."""
        total: Counter[str] = Counter()
        for rank_counts in self.ranks.gather([self.objective.counts(batch) for batch in window]):
            for counts in rank_counts:
                total.update(counts)
        return dict(total)

    def gradient_sums(self, optimizers: Mapping[str, Optimizer]) -> dict[str, GradientSum]:
        """Return what sums each optimiser's gradients over the ranks, if there are several."""
        self._has_summed = True
        for name, optimizer in optimizers.items():
            if self.ranks.share.size > 1 and name not in self._sums:
                self._sums[name] = GradientSum(optimizer.stepped, self.ranks)
        return {name: self._sums[name] for name in optimizers if name in self._sums}

    def backward(
        self, window: list[Batch], counts: Mapping[str, float], sums: Mapping[str, GradientSum] = {}
    ) -> Tally:
        """Accumulate the window's scaled gradients. Its last batch also does these `sums`."""
        tally = Tally()
        weights = self.objective.weights(counts, self.clock)
        tally.add({}, {"loss": (self.clock.turn == MAIN) / self.ranks.share.size})
        for number, batch in enumerate(window, 1):
            losses = self.weigh(self.measure(batch, tally), weights, counts)
            tally.add({"loss": losses.get(MAIN, 0.0)}, {})
            self.propagate(losses, sums if number == len(window) else {})
        if not window:  # this rank has no share of it
            self.propagate({}, sums)
        return tally

    def propagate(self, losses: Mapping[str, Tensor], sums: Mapping[str, GradientSum]) -> None:
        """Send each loss to its own optimiser's parameters alone, in one order on all ranks."""
        resting = set(self.objective.resting(self.clock))
        started = (name for name, optimizer in self.optimizers.items() if optimizer.has_started)
        due = [name for name in started if name in losses and losses[name].requires_grad]
        for name, optimizer in self.optimizers.items():
            if name in due:
                scaled, has_more = losses[name] * self.precision.scale, name != due[-1]
                awake = [p for p in optimizer.parameters if p not in resting]
                is_direct = len(awake) == len(optimizer.parameters) and not self.precision.copies
                if name in sums and is_direct:
                    sums[name].during(scaled, retain_graph=has_more)
                    continue
                scaled.backward(inputs=awake, retain_graph=has_more)
                optimizer.collect()
            if name in sums:
                sums[name].afterwards()

    def measure(self, batch: Batch, tally: Tally) -> dict[str, Tensor]:
        """Run the forward pass, and note its sums and counts."""
        counts = self.of_this_turn(self.objective.counts(batch))
        with self.precision.autocast(), self.objective.forward_pass():
            sums = self.of_this_turn(self.objective.sums(self.converter(batch), self.clock))
        forgotten = [name for name in self.objective.terms if counts.get(name) and name not in sums]
        if unpaired := [*(sums.keys() - counts.keys()), *forgotten]:
            cause = f"counts() and sums() must both give {some(unpaired)}"
            raise UserError(cause, where=type(self.objective).__name__)
        tally.add(sums, counts)
        return sums

    def of_this_turn(self, measures: Mapping[str, T]) -> dict[str, T]:
        """Keep this turn's measures. The main turn has all that are no term of an earlier one."""
        terms, turns = self.objective.terms, self.objective.turns
        earlier = {name: term.optimizer for name, term in terms.items() if term.optimizer in turns}
        return {n: v for n, v in measures.items() if earlier.get(n, MAIN) == self.clock.turn}

    def weigh(
        self, sums: Mapping[str, Tensor], weights: Mapping[str, float], counts: Mapping[str, float]
    ) -> dict[str, Tensor]:
        """Return, for each optimiser, one batch's part of the window's loss."""
        losses: dict[str, Tensor] = {}
        for name, term in self.objective.terms.items():
            if name in sums and counts[name]:
                total = sums[name].to(torch.promote_types(sums[name].dtype, torch.float32))
                part = total * (weights[name] / counts[name])
                losses[term.optimizer] = losses.get(term.optimizer, 0) + part
        return losses

    def optimizers_reached(self, counts: Mapping[str, float]) -> dict[str, Optimizer]:
        terms = self.of_this_turn(self.objective.terms)
        reached = {term.optimizer for name, term in terms.items() if counts.get(name)}
        return {n: opt for n, opt in self.optimizers.items() if n in reached and opt.has_started}

    def unscale(self, optimizers: Mapping[str, Optimizer]) -> None:
        for optimizer in optimizers.values():
            self.precision.unscale(optimizer.gradients())
        for hook in self.gradient_hooks:
            hook()

    def gradient_norms(self, optimizers: Mapping[str, Optimizer]) -> dict[str, float]:
        """Return each optimiser's norm. Without noise, an update waits for the device only here."""
        return {name: opt.gradient_norm() for name, opt in optimizers.items()}

    def clip_and_add_noise(self, optimizer: Optimizer, norm: float) -> None:
        limit = self.options.grad_clip
        if self.noise.before_clip:
            self.noise.add_to(optimizer.gradients(), self.clock.updates)
            norm = optimizer.gradient_norm() if limit else norm
        if 0 < limit < norm:
            optimizer.scale_gradients(limit / (norm + _CLIP_EPSILON))
        if self.noise.after_clip:
            self.noise.add_to(optimizer.gradients(), self.clock.updates)

    def skip(self, window: list[Batch]) -> None:
        """Drop the window: only the loss scale and the count of skips move."""
        self.clear_gradients()
        self.precision.after_overflow()
        self.count_skip(window)

    def count_skip(self, window: list[Batch]) -> None:
        self.skipped += 1
        ids = self.ranks.gather([name for batch in window for name in batch.ids])
        self.skipped_in_a_row.append([name for rank_ids in ids for name in rank_ids])
        if len(self.skipped_in_a_row) >= self.options.max_skips:
            latest = dict.fromkeys(name for ids in self.skipped_in_a_row[::-1] for name in ids)
            raise UserError(
                f"the gradients of {len(self.skipped_in_a_row)} windows in a row were not finite "
                f"(latest first: {some(latest, 30)})",
                cure="Check these utterances' features, lower the learning rate, or use float32.",
            )

    def clear_gradients(self) -> None:
        for optimizer in self.optimizers.values():
            optimizer.zero_grad()

    def restore_buffers(self, saved: list[Tensor]) -> None:
        for buffer, value in zip(self.objective.buffers(), saved, strict=True):
            buffer.copy_(value)

    def state_dict(self) -> dict[str, Any]:
        """Everything but the objective's weights."""
        counters = {
            "updates": self.clock.updates,
            "skipped": self.skipped,
            "skipped_in_a_row": self.skipped_in_a_row,
        }
        return counters | {name: part.state_dict() for name, part in self._parts().items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for name, part in self._parts().items():
            if name not in state:
                raise UserError(f"the snapshot has no state for '{name}'")
            part.load_state_dict(state[name])
        self.clock.updates, self.clock.epoch = state["updates"], self.epoch_detail
        self.skipped, self.skipped_in_a_row = state["skipped"], state["skipped_in_a_row"]

    def _parts(self) -> dict[str, Any]:
        optimizers = {f"optimizer/{name}": part for name, part in self.optimizers.items()}
        streams = {f"stream/{name}": part for name, part in self.objective.streams.items()}
        return {"precision": self.precision, "noise": self.noise, **optimizers, **streams}

    # What an `update_core` written for ESPnet1 or Chainer expects to find.

    def get_iterator(self, name: str) -> BatchStream:
        return self.objective.streams[name]

    def get_optimizer(self, name: str) -> Optimizer:
        return self.optimizers[name]

    def converter(self, batch: B) -> B:
        return batch.to(self.ranks.device, self.precision.dtype)

    def loss(self, batch: Batch) -> Tensor:
        """The main optimiser's loss on this batch alone, which also goes into the log."""
        counts = self.objective.counts(batch)
        weights = self.objective.weights(counts, self.clock)
        loss = self.weigh(self.measure(batch, self.tally), weights, counts)[MAIN]
        self.tally.add({"loss": loss}, {"loss": 1})
        return loss

    @property
    def iteration(self) -> int:
        return self.clock.updates

    @property
    def epoch(self) -> int:
        return self.get_iterator(MAIN).epoch

    @property
    def epoch_detail(self) -> float:
        return self.get_iterator(MAIN).epoch_detail
