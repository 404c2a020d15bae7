"""Choosing a TTS by its `model-module`."""

from dataclasses import dataclass
from typing import Literal

from asrkit.config import option
from asrkit.models.tts.monotonic import MonotonicOptions
from asrkit.models.tts.tacotron2 import Tacotron2Options

TtsOptions = MonotonicOptions | Tacotron2Options
TTS_OPTIONS: dict[str, type[TtsOptions]] = {
    "monotonic": MonotonicOptions,
    "tacotron2": Tacotron2Options,
}


@dataclass(frozen=True)
class TtsChoice:
    """Model"""

    model_module: Literal["tacotron2", "monotonic"] = option(
        "tacotron2", "The TTS. Give it before --help to see its options."
    )

    @property
    def options_class(self) -> type[TtsOptions]:
        return TTS_OPTIONS[self.model_module]
