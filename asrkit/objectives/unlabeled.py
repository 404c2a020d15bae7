"""The second stream of semi-supervised learning: speech that nobody has transcribed."""

from dataclasses import dataclass
from pathlib import Path

from asrkit.config import option
from asrkit.data.plan import BatchOptions

UNLABELED = "unlabeled"


@dataclass(frozen=True)
class UnlabeledOptions:
    """Untranscribed speech. A batch size of 0 is as for the labelled data"""

    unlabeled_json: Path = option(
        help="The data.json of the untranscribed speech. Only fixed_labels reads transcripts in it."
    )
    unlabeled_batch_size: int = option(0, "batch-size for the untranscribed speech.", at_least=0)
    unlabeled_batch_bins: int = option(0, "batch-bins for the untranscribed speech.", at_least=0)
    unlabeled_batch_frames_in: int = option(
        0, "batch-frames-in for the untranscribed speech.", at_least=0
    )

    def batching(self) -> BatchOptions | None:
        own = BatchOptions(
            batch_size=self.unlabeled_batch_size,
            batch_bins=self.unlabeled_batch_bins,
            batch_frames_in=self.unlabeled_batch_frames_in,
        )
        return None if own == BatchOptions() else own
