"""Running sums and counts, whose means are never means of means."""

from collections import defaultdict
from collections.abc import Mapping

from torch import Tensor

from asrkit.training.ranks import Ranks


class Tally:
    """Sums stay on their device until the means are asked for."""

    def __init__(self) -> None:
        self.sums: dict[str, Tensor | float] = defaultdict(float)
        self.counts: dict[str, float] = defaultdict(float)

    def add(self, sums: Mapping[str, Tensor | float], counts: Mapping[str, float]) -> None:
        for name, value in sums.items():
            value = value.detach().double() if isinstance(value, Tensor) else value
            self.sums[name] = self.sums[name] + value  # not in place: either may be on the host
        for name, count in counts.items():
            self.counts[name] += float(count)

    def over(self, ranks: Ranks) -> "Tally":
        """The tally of all ranks together."""
        total = Tally()
        sums = {name: float(value) for name, value in self.sums.items()}
        for their_sums, their_counts in ranks.gather((sums, dict(self.counts))):
            total.add(their_sums, their_counts)
        return total

    def means(self) -> dict[str, float]:
        return {
            name: float(s) / self.counts[name] for name, s in self.sums.items() if self.counts[name]
        }
