"""Speech recognition in the style of ESPnet1.

The names in `__all__` are the public Python API. They load on first use, so that importing asrkit
does not import torch.
"""

import importlib
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "AsrTask": "objectives.hybrid",
    "Clock": "training.clock",
    "CustomUpdater": "training.updater",
    "HybridObjective": "objectives.hybrid",
    "Objective": "training.objective",
    "OptimizerOptions": "training.optimizer",
    "OptimizerSpec": "training.objective",
    "SpeechBatch": "data.batch",
    "Term": "training.objective",
    "UserError": "errors",
    "option": "config",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'asrkit' has no attribute '{name}'")
    return getattr(importlib.import_module(f"asrkit.{_HOMES[name]}"), name)
