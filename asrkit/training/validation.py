"""Measuring an objective on held-out data."""

import torch

from asrkit.data.stream import BatchStream
from asrkit.training.objective import MAIN
from asrkit.training.tally import Tally
from asrkit.training.updater import CustomUpdater


@torch.no_grad()
def validate(updater: CustomUpdater, stream: BatchStream) -> dict[str, float]:
    """Return means over the whole set, each utterance counted once, on every rank."""
    objective, tally = updater.objective.eval(), Tally()
    for batch in stream.once():
        updater.measure(batch, tally)
    tally = tally.over(updater.ranks)
    means, weights = tally.means(), objective.weights(tally.counts, updater.clock)
    terms = [name for name, term in objective.terms.items() if term.optimizer == MAIN]
    return {"loss": sum(weights[name] * means.get(name, 0.0) for name in terms)} | means
