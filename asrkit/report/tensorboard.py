"""The training log, mirrored for TensorBoard. This module needs the `tensorboard` extra."""

from collections.abc import Sequence
from pathlib import Path

from torch.utils.tensorboard import SummaryWriter

from asrkit.formats.training_log import Record


class TensorBoard:
    def __init__(self, directory: Path) -> None:
        # Purging hides what an earlier or interrupted run wrote; the whole log is written anew.
        self._writer = SummaryWriter(str(directory), purge_step=0)
        self._written = 0

    def observe(self, records: Sequence[Record], final: bool) -> None:
        for record in records[self._written :]:
            for key, value in record.items():
                if isinstance(value, int | float):
                    self._writer.add_scalar(key, value, record["iteration"])
        self._written = len(records)
        if final:
            self._writer.close()
