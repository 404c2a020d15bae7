"""Speech recognition in the style of ESPnet1.

The names in `__all__` are the public Python API, which docs/api.md describes. They load on first
use, so that importing asrkit does not import torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from asrkit.commands.training.in_chainer import asr_updater
    from asrkit.config import option
    from asrkit.data.batch import SpeechBatch
    from asrkit.errors import UserError
    from asrkit.formats.transcripts import Passage, Transcript, Word
    from asrkit.inference.live import LiveResult, LiveTranscription
    from asrkit.inference.transcriber import Transcriber
    from asrkit.models.encoders.interface import Encoder
    from asrkit.models.padding import Encoded
    from asrkit.objectives.supervised import HybridObjective
    from asrkit.objectives.task import AsrTask
    from asrkit.training.clock import Clock
    from asrkit.training.objective import Objective, OptimizerSpec, Term
    from asrkit.training.optimizer import OptimizerOptions
    from asrkit.training.updater import CustomUpdater

__version__ = "0.1.0"
__all__ = [
    "AsrTask",
    "Clock",
    "CustomUpdater",
    "Encoded",
    "Encoder",
    "HybridObjective",
    "LiveResult",
    "LiveTranscription",
    "Objective",
    "OptimizerOptions",
    "OptimizerSpec",
    "Passage",
    "SpeechBatch",
    "Term",
    "Transcriber",
    "Transcript",
    "UserError",
    "Word",
    "asr_updater",
    "option",
]
_HOMES = (
    "errors",
    "config",
    "formats.transcripts",
    "data.batch",
    "models.encoders.interface",
    "training.objective",
    "training.updater",
    "objectives.supervised",
    "inference.live",
    "inference.transcriber",
    "commands.training.in_chainer",
)


def __getattr__(name: str) -> Any:
    for home in _HOMES if name in __all__ else ():
        if hasattr(module := importlib.import_module(f"asrkit.{home}"), name):
            return getattr(module, name)
    raise AttributeError(f"module 'asrkit' has no attribute '{name}'")
