"""The loop around the updater: when to report, validate, save and stop."""

import logging
import math
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from asrkit.config import option
from asrkit.data.stream import BatchStream
from asrkit.errors import UserError
from asrkit.formats.training_log import VALIDATION, VALIDATION_OF, Record, best_first, snapshot_name
from asrkit.machine.runtime import release_freed_memory
from asrkit.training.checkpointer import Checkpointer
from asrkit.training.diagnostics import gradient_report, try_largest_batch
from asrkit.training.generators import OwnGenerators
from asrkit.training.objective import MAIN
from asrkit.training.progress import Progress
from asrkit.training.signals import StopRequest
from asrkit.training.tally import Tally
from asrkit.training.updater import CustomUpdater
from asrkit.training.validation import validate, validate_teacher

logger = logging.getLogger(__name__)
_SETTLING_UPDATES = 500  # even after warm-up, a model needs some before its symptoms mean much
_COLLAPSE_UPDATES = 20  # one odd batch is no collapse
_RELEASE_SECONDS = 30  # seldom enough that faulting the pages in again costs little


@dataclass(frozen=True)
class TrainerOptions:
    """Length of training, and reports"""

    epochs: int = option(30, "Passes over the training data.", aliases=("epoch",), at_least=1)
    max_updates: int = option(0, "Stop after so many updates; 0 is no limit.", at_least=0)
    patience: int = option(
        3, "Early stopping: stop after so many epochs without a new best; 0 is off.", at_least=0
    )
    early_stop_criterion: str = option(
        "validation/main/acc", "The key in the log that early stopping watches."
    )
    criterion: Literal["acc", "loss"] = option(
        "acc", "The measure that Adadelta's eps-decay watches."
    )
    report_interval_iters: int = option(100, "Updates between records in the log.", at_least=1)
    save_interval_iters: int = option(
        0, "Also validate and save after every so many updates.", at_least=0
    )
    report_gradients: int = option(
        0, "Describe each module's gradient every so many updates, as after the first.", at_least=0
    )


@dataclass(frozen=True)
class LossTrainerOptions(TrainerOptions):
    epochs: int = 20
    early_stop_criterion: str = f"{VALIDATION}loss"
    criterion: Literal["acc", "loss"] = "loss"


class Observer(Protocol):
    """Plots and the like. Only the first rank has any."""

    def observe(self, records: Sequence[Record], final: bool) -> None: ...


class Trainer:
    def __init__(
        self,
        updater: CustomUpdater,
        validation: BatchStream,
        checkpointer: Checkpointer,
        options: TrainerOptions,
        observers: Sequence[Observer] = (),
    ) -> None:
        self.updater = updater
        self.validation = validation
        self.checkpointer = checkpointer
        self.history = checkpointer.history
        self.options = options
        self.observers = observers
        self._gradient_report = ""
        updater.gradient_hooks.append(self._take_gradient_report)
        updater.clock.epochs = options.epochs
        if options.max_updates:
            windows = math.ceil(
                updater.get_iterator(MAIN).epoch_length / updater.options.accum_grad
            )
            updater.clock.epochs = min(options.epochs, options.max_updates / windows)
        earlier = self.history.records[-1]["elapsed_time"] if self.history.records else 0.0
        self._started = time.monotonic() - earlier
        self._progress = Progress(self._share_done())
        self._released = time.monotonic()

    def run(self, stop: StopRequest) -> bool:
        """Train, and return whether training is complete rather than interrupted."""
        try:
            if not self._reason_to_end():
                self._try_validation()
                if self.updater.can_try_a_batch:
                    try_largest_batch(self.updater)
            if (
                self.history.epochs
                and self.history.epochs[-1]["snapshot"] == self.history.snapshots[-1]
            ):
                self._decay_eps()  # an epoch's snapshot is from before this
            interrupted = False
            while not (reason := self._reason_to_end()) and not interrupted:
                interrupted = self._work_one_window(stop)
                self._release_memory()
        finally:
            for stream in self.updater.objective.streams.values():
                stream.close()
        self._notify(final=True)
        if reason:
            self._require_some_update()
            logger.info("training is complete: %s", reason)
        else:
            logger.warning("stopped at %s; continue with --resume auto", self.history.snapshots[-1])
        return bool(reason)

    def _try_validation(self) -> None:
        """A user's model may fail in it, or not report the criterion. No epoch is lost on that."""
        updater, watched = self.updater, self.options.early_stop_criterion
        if not updater.objective.needs_trial_validation:
            return
        is_watched = self.options.patience and watched.startswith(VALIDATION)
        with OwnGenerators(updater.ranks).in_use():
            for batches in (1, None):
                keys = [VALIDATION + name for name in validate(updater, self.validation, batches)]
                if watched in keys or not is_watched:
                    return
        self._require_criterion_among(keys)

    def _require_criterion_among(self, keys: Collection[str]) -> None:
        if self.options.patience and (watched := self.options.early_stop_criterion) not in keys:
            cure = f"Choose from {', '.join(sorted({k for k in keys if 'validation' in k}))}."
            raise UserError(f"early-stop-criterion '{watched}' is not in the log", cure=cure)

    def _require_some_update(self) -> None:
        if not self.updater.iteration:
            raise UserError(
                f"nothing was learnt: all {self.updater.skipped} windows were skipped, since their "
                "gradients were not finite",
                cure="Check the features for NaN, or try train-dtype float32.",
            )

    def _work_one_window(self, stop: StopRequest) -> bool:
        updater, options = self.updater, self.options
        epoch, updated = updater.epoch, self._update()
        interrupted = any(updater.ranks.gather(stop.is_due))

        def every(interval: int) -> bool:
            return updated and interval > 0 and updater.iteration % interval == 0

        if updater.epoch > epoch:
            self._validate_and_save(f"snapshot.ep.{updater.epoch}")
            self._decay_eps()
        elif every(options.save_interval_iters) or every(options.max_updates):
            self._validate_and_save(f"snapshot.iter.{updater.iteration}")
        elif interrupted:
            self._record()
            self.checkpointer.save(f"snapshot.iter.{updater.iteration}")
        elif every(options.report_interval_iters):
            self._show(self._record())
            self.checkpointer.write_log()
            self._notify()
        elif self._progress.is_due:
            self._show({f"main/{name}": mean for name, mean in updater.tally.means().items()})
        return interrupted

    def _release_memory(self) -> None:
        """A large model's heap would grow to nearly twice what an update needs."""
        if time.monotonic() - self._released > _RELEASE_SECONDS:
            release_freed_memory()
            self._released = time.monotonic()

    def _update(self) -> bool:
        updater, self._gradient_report = self.updater, ""
        skipped = updater.skipped
        try:
            updated = updater.update()
        except UserError:
            self._log_gradient_report()
            raise
        if updated:
            self._log_gradient_report()
        # A dynamic scale finds its level by overflowing.
        elif updater.skipped > skipped and not updater.precision.is_dynamic:
            ids = ", ".join(updater.skipped_in_a_row[-1][:20])
            logger.warning("skipped a window whose gradients are not finite: %s", ids)
        return updated

    def _take_gradient_report(self) -> None:
        updater, interval = self.updater, self.options.report_gradients
        requested = interval and (updater.iteration + 1) % interval == 0
        last_chance = len(updater.skipped_in_a_row) + 1 >= updater.options.max_skips
        if updater.iteration == 0 or requested or last_chance:
            heading = f"gradients of update {updater.iteration + 1}"
            self._gradient_report = f"{heading}:\n{gradient_report(updater)}"

    def _log_gradient_report(self) -> None:
        if self._gradient_report:
            logger.info("%s", self._gradient_report)

    def _record(self) -> Record:
        """Close the interval since the last record."""
        updater = self.updater
        means, updater.tally = updater.tally.over(updater.ranks).means(), Tally()
        rates = {
            "lr" if n == MAIN else f"lr_{n}": o.rate
            for n, o in updater.optimizers.items()
            if o.steps
        }
        record = {
            "epoch": updater.epoch,
            "epoch_detail": updater.epoch_detail,
            "iteration": updater.iteration,
            "elapsed_time": time.monotonic() - self._started,
            "loss_scale": updater.precision.scale,
            "skipped": updater.skipped,
            **rates,
            **{f"main/{name}": mean for name, mean in means.items()},
        }
        self.history.records.append(record)
        self._stop_on_collapse()
        return record

    def _stop_on_collapse(self) -> None:
        recent = self.history.recent_means(_COLLAPSE_UPDATES)
        if recent and (cause := self.updater.objective.collapse(recent, self.updater.clock)):
            self.checkpointer.write_log()
            self._notify(final=True)
            saved = self.history.snapshots
            kept = f"The last good snapshot is {saved[-1]}" if saved else "Nothing had been saved"
            raise UserError(
                f"training has collapsed at update {self.updater.iteration}: {cause}",
                cure=f"{kept}. Try a better seed model, a slower teacher or a lower learning rate.",
            )

    def _validate_and_save(self, name: str) -> None:
        updater, scores = self.updater, validate(self.updater, self.validation)
        record = self._record()
        record["snapshot"] = name
        for part, own in (
            ("model", scores),
            ("teacher", validate_teacher(updater, self.validation)),
        ):
            record |= {VALIDATION_OF[part] + key: score for key, score in own.items()}
        self._show(record)
        self.checkpointer.save(name)
        self._require_criterion_among(record)
        if updater.iteration >= updater.get_optimizer(MAIN).options.warmup + _SETTLING_UPDATES:
            for symptom in updater.objective.symptoms(scores):
                logger.warning("%s", symptom)
        self._notify()

    def _decay_eps(self) -> None:
        optimizer, key = self.updater.get_optimizer(MAIN), VALIDATION + self.options.criterion
        ranked, latest = best_first(self.history.epochs, key), self.history.epochs[-1]
        if optimizer.options.opt == "adadelta" and ranked and ranked[0][key] != latest[key]:
            best = snapshot_name(ranked[0])
            self.checkpointer.load_weights(best)
            optimizer.scale_eps(optimizer.options.eps_decay)
            logger.info(
                "back to the weights of %s, with eps %g", best, optimizer.param_groups[0]["eps"]
            )

    def _reason_to_end(self) -> str | None:
        updater, options = self.updater, self.options
        if updater.epoch >= options.epochs:
            return f"{updater.epoch} epochs"
        if 0 < options.max_updates <= updater.iteration:
            return f"{updater.iteration} updates"
        between_epochs = updater.epoch == updater.epoch_detail
        watched = options.early_stop_criterion
        if between_epochs and 0 < options.patience <= self.history.epochs_since_best(watched):
            return f"{watched} has not improved for {options.patience} epochs"
        return None

    def _share_done(self) -> float:
        by_updates = self.updater.iteration / (self.options.max_updates or math.inf)
        return min(1.0, max(self.updater.epoch_detail / self.options.epochs, by_updates))

    def _show(self, record: Record) -> None:
        updater = self.updater
        labels = {
            "main/loss": "loss",
            "main/grad_norm": "norm",
            "lr": "rate",
            f"{VALIDATION}loss": "valid loss",
            f"{VALIDATION}acc": "acc",
            f"{VALIDATION_OF['teacher']}acc": "teacher's",
        }
        values = {label: record[key] for key, label in labels.items() if key in record}
        if updater.precision.scale != 1 or updater.skipped:
            values |= {"scale": updater.precision.scale, "skipped": updater.skipped}
        position = f"epoch {updater.epoch_detail:.2f}  update {updater.iteration}"
        self._progress.show(self._share_done(), position, values)

    def _notify(self, final: bool = False) -> None:
        for observer in self.observers:
            observer.observe(self.history.records, final)
