"""Choosing a TTS by its `model-module`."""

from dataclasses import dataclass

from asrkit.config import option
from asrkit.errors import UserError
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

    model_module: str = option(
        "tacotron2", "The TTS: tacotron2 or monotonic. Give it before --help to see its options."
    )

    @property
    def options_class(self) -> type[TtsOptions]:
        if self.model_module not in TTS_OPTIONS:
            cure = f"Choose {' or '.join(TTS_OPTIONS)}."
            raise UserError(f"model-module '{self.model_module}' is not a TTS here", cure=cure)
        return TTS_OPTIONS[self.model_module]
