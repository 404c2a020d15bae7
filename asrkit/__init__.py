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
    from asrkit.formats.transcripts import Alternative, Passage, Transcript, Word
    from asrkit.inference.live import LiveResult, LiveTranscription
    from asrkit.inference.recognizer import Recognizer
    from asrkit.inference.transcriber import Transcriber
    from asrkit.models.encoders.interface import Encoder
    from asrkit.models.padding import Encoded
    from asrkit.objectives.frozen_teacher import FrozenTeacher
    from asrkit.objectives.method import Method
    from asrkit.objectives.policy import nbest_policy_loss, search_nbest
    from asrkit.objectives.supervised import HybridObjective
    from asrkit.objectives.task import AsrTask
    from asrkit.objectives.weight_average import WeightAverage
    from asrkit.scoring.alignment import count_errors
    from asrkit.search.interface import Hypothesis
    from asrkit.training.clock import Clock
    from asrkit.training.objective import Objective, OptimizerSpec, Term
    from asrkit.training.optimizer import OptimizerOptions
    from asrkit.training.updater import CustomUpdater

__version__ = "0.1.0"
__all__ = [
    "Alternative",
    "AsrTask",
    "Clock",
    "CustomUpdater",
    "Encoded",
    "Encoder",
    "FrozenTeacher",
    "HybridObjective",
    "Hypothesis",
    "LiveResult",
    "LiveTranscription",
    "Method",
    "Objective",
    "OptimizerOptions",
    "OptimizerSpec",
    "Passage",
    "Recognizer",
    "SpeechBatch",
    "Term",
    "Transcriber",
    "Transcript",
    "UserError",
    "WeightAverage",
    "Word",
    "asr_updater",
    "count_errors",
    "nbest_policy_loss",
    "option",
    "search_nbest",
]
# A name loads only its own module, so that transcribing loads nothing of training.
_HOMES = {
    "commands.training.in_chainer": ["asr_updater"],
    "config": ["option"],
    "data.batch": ["SpeechBatch"],
    "errors": ["UserError"],
    "formats.transcripts": ["Alternative", "Passage", "Transcript", "Word"],
    "inference.live": ["LiveResult", "LiveTranscription"],
    "inference.recognizer": ["Recognizer"],
    "inference.transcriber": ["Transcriber"],
    "models.encoders.interface": ["Encoder"],
    "models.padding": ["Encoded"],
    "objectives.frozen_teacher": ["FrozenTeacher"],
    "objectives.method": ["Method"],
    "objectives.policy": ["nbest_policy_loss", "search_nbest"],
    "objectives.supervised": ["HybridObjective"],
    "objectives.task": ["AsrTask"],
    "objectives.weight_average": ["WeightAverage"],
    "scoring.alignment": ["count_errors"],
    "search.interface": ["Hypothesis"],
    "training.clock": ["Clock"],
    "training.objective": ["Objective", "OptimizerSpec", "Term"],
    "training.optimizer": ["OptimizerOptions"],
    "training.updater": ["CustomUpdater"],
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"asrkit.{home}"), name)
    raise AttributeError(f"module 'asrkit' has no attribute '{name}'")
