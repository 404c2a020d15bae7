"""Store the inner states of a finished model as features, for a TTS that is the cycle's reward.

The states are cut to their principal components, and each speaker's mean is taken out. OUT_DIR gets
a feats.scp for data2json.
"""

from collections.abc import Iterator
from pathlib import Path

from asrkit.app import encoder_states
from asrkit.app.outputs import Outputs, features, only_added_to
from asrkit.config import Settings
from asrkit.provenance.guard import Output


def _states(directory: Path, settings: Settings) -> Iterator[Output]:
    yield from features(directory, settings)
    if not settings.get(encoder_states.StateOptions).like:
        yield directory / encoder_states.PROJECTION


OPTIONS, run = encoder_states.OPTIONS, encoder_states.write_states
OUTPUTS: Outputs = {"out_dir": _states, "log_dir": only_added_to}
