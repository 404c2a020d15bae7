"""Compare hypotheses with references, counting errors as sclite does.

Both files are in Kaldi's text format. The report has the totals with a bootstrap interval, then
each speaker's totals, then the alignments.
"""

from asrkit.app.outputs import Outputs
from asrkit.app.scoring import ScoreOptions, score_report
from asrkit.config import Settings
from asrkit.text.normalize import NormalizationOptions

OPTIONS = (ScoreOptions, NormalizationOptions)
OUTPUTS: Outputs = {}


def run(settings: Settings) -> None:
    normalize = settings.get(NormalizationOptions).build()
    print(score_report(settings.get(ScoreOptions), normalize), end="")
