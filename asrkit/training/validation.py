"""Measuring an objective on held-out data."""

from itertools import islice

import torch

from asrkit.data.stream import BatchStream
from asrkit.training.objective import MAIN
from asrkit.training.precision import taking_float32
from asrkit.training.tally import Tally
from asrkit.training.updater import CustomUpdater


@torch.no_grad()
def validate(
    updater: CustomUpdater, stream: BatchStream, batches: int | None = None
) -> dict[str, float]:
    """Return means over the whole set or its first `batches`, the same on every rank."""
    updater.objective.eval()
    tally = Tally()
    for batch in islice(stream.once(), batches):
        updater.measure(batch, tally)
    return _scores(updater, tally)


def validate_teacher(updater: CustomUpdater, stream: BatchStream) -> dict[str, float]:
    """Validate with the EMA teacher in the model's place. Without one, return nothing."""
    objective, tally = updater.objective.eval(), Tally()
    if (teacher := objective.ema_teacher()) is None:
        return {}
    student, objective.model = objective.model, teacher.model
    try:
        with teacher.inference_mode() as dtype, taking_float32(objective):
            for batch in stream.once():
                with objective.forward_pass():
                    sums = objective.sums(batch.to(updater.ranks.device, dtype), updater.clock)
                tally.add(sums, objective.counts(batch))
    finally:
        objective.model = student
    return _scores(updater, tally)


def _scores(updater: CustomUpdater, tally: Tally) -> dict[str, float]:
    objective, tally = updater.objective, tally.over(updater.ranks)
    means, weights = tally.means(), objective.weights(tally.counts, updater.clock)
    terms = [name for name, term in objective.terms.items() if term.optimizer == MAIN]
    return {"loss": sum(float(weights[name]) * means.get(name, 0.0) for name in terms)} | means
