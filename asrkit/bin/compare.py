"""Set experiments beside their control in one table, with a paired bootstrap on one set.

The WER is compared, or for an unspaced script the CER; the other rate comes last. The gap is that
from the control to the oracle. p is the share of resampled sets on which the experiment is no
better than the control, but never less than the number of utterances that differ can support.
"""

from asrkit.app.comparison import ComparisonOptions, comparison_table
from asrkit.app.outputs import Outputs
from asrkit.config import Settings

OPTIONS = (ComparisonOptions,)
OUTPUTS: Outputs = {}


def run(settings: Settings) -> None:
    print(comparison_table(settings.get(ComparisonOptions)), end="")
