"""Drawing an epoch's batches from several sets, in chosen shares."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from asrkit.config import option
from asrkit.data.plan import Plan
from asrkit.errors import UserError


@dataclass(frozen=True)
class MixtureOptions:
    """Several training sets. An epoch has as many utterances as they have together"""

    train_weights: tuple[float, ...] = option(
        (),
        "A weight for each train-json, as in 3,1. Their utterances are drawn in that ratio.",
        at_least=1e-9,
    )
    train_temperature: float = option(
        1.0,
        "Without train-weights, a set's weight is its utterances to the power of 1 / this. So 1 "
        "takes each utterance once, and more favours the small sets.",
        at_least=0.1,
    )

    def weights(self, sizes: Sequence[int]) -> list[float]:
        """Return the weights of sets of so many utterances, or none for each utterance once."""
        if self.train_weights and self.train_temperature != 1:
            raise UserError("train-weights and train-temperature both choose the weights")
        if self.train_weights and len(self.train_weights) != len(sizes):
            raise UserError(
                f"there are {len(self.train_weights)} train-weights for {len(sizes)} sets"
            )
        if len(sizes) == 1 or not (self.train_weights or self.train_temperature != 1):
            return []
        return [*self.train_weights] or [size ** (1 / self.train_temperature) for size in sizes]


@dataclass(frozen=True)
class Mixture:
    """Each set is passed through again and again at its own pace, across the epochs' ends.

    So none of its batches comes twice before all have come, and each pass is augmented anew.
    """

    batches: list[np.ndarray]  # of each set, as places in the plan
    draws: list[int]  # from each set, in an epoch

    @classmethod
    def of(cls, plan: Plan, sets: np.ndarray, sizes: np.ndarray, weights: list[float]) -> "Mixture":
        """`sets` and `sizes` give the set and the utterances of each row that the plan names."""
        set_of_batch = sets[[batch[0] for batch in plan]]
        batches = [np.flatnonzero(set_of_batch == number) for number in range(len(weights))]
        if empty := [number for number, own in enumerate(batches, 1) if not len(own)]:
            raise UserError(f"training set {empty[0]} has no batch to give it its weight")
        have = np.bincount(set_of_batch, [sizes[batch].sum() for batch in plan])
        passes = have.sum() * np.array(weights) / sum(weights) / have
        draws = (
            max(round(len(own) * times), 1) for own, times in zip(batches, passes, strict=True)
        )
        return cls(batches, [*draws])

    def epoch(self, number: int, seed: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Return an epoch's batches, longest first, and each one's pass through its set."""
        places, passes = [], []
        for index, (own, draws) in enumerate(zip(self.batches, self.draws, strict=True)):
            rounds, at = np.divmod(np.arange(number * draws, (number + 1) * draws), len(own))
            for each in np.unique(rounds).tolist():
                order = np.random.default_rng((*seed, each, 2, index)).permutation(own)
                places.append(order[at[rounds == each]])
            passes.append(rounds)
        order = np.concatenate(places).argsort(kind="stable")
        return np.concatenate(places)[order], np.concatenate(passes)[order]
