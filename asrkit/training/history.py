"""What a run has recorded and saved, and the decisions that follow from that alone."""

from dataclasses import dataclass, field
from typing import Any

from asrkit.formats.training_log import VALIDATION, VALIDATION_OF, Record, best_first, snapshot_name
from asrkit.training.tally import Tally


@dataclass
class History:
    records: list[Record] = field(default_factory=list)
    snapshots: list[str] = field(default_factory=list)  # oldest first, the pruned ones too

    @property
    def validations(self) -> list[Record]:
        return [record for record in self.records if f"{VALIDATION}loss" in record]

    @property
    def epochs(self) -> list[Record]:
        return [r for r in self.validations if snapshot_name(r).startswith("snapshot.ep.")]

    def best(self, key: str) -> Record | None:
        return next(iter(best_first(self.records, key)), None)

    def epochs_since_best(self, key: str) -> int:
        epochs = self.epochs
        ranked = best_first(epochs, key)
        return int(epochs[-1]["epoch"] - ranked[0]["epoch"]) if ranked else len(epochs)

    def recent_means(self, updates: int) -> dict[str, float]:
        """The training measures over the last records that cover so many updates."""
        tally = Tally()
        ends = [0, *(record["iteration"] for record in self.records)]
        for index in reversed(range(len(self.records))):
            record, covered = self.records[index], ends[index + 1] - ends[index]
            means = {k.removeprefix("main/"): v for k, v in record.items() if k.startswith("main/")}
            tally.add({k: v * covered for k, v in means.items()}, dict.fromkeys(means, covered))
            if ends[-1] - ends[index] >= updates:
                break
        return tally.means()

    def worth_keeping(self, newest: int, averaged: int) -> set[str]:
        """The newest snapshots, and all that averaging could ask for."""
        needed = self.validations[-averaged:] + self.epochs[-averaged:]
        for key in (start + name for start in VALIDATION_OF.values() for name in ("acc", "loss")):
            needed += best_first(self.records, key)[:averaged] + best_first(self.epochs, key)[:1]
        return {*self.snapshots[-newest:], *map(snapshot_name, needed)}

    def state_dict(self) -> dict[str, Any]:
        return {"records": self.records, "snapshots": self.snapshots}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.records, self.snapshots = state["records"], state["snapshots"]
