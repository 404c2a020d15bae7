"""How the commands that take audio name their model."""

from dataclasses import dataclass
from typing import Literal

import torch

from asrkit.config import Settings, option
from asrkit.devices import require_gpus
from asrkit.families.registry import OwnClass
from asrkit.inference import precision
from asrkit.inference.shipped import ShippedModel, open_model


@dataclass(frozen=True)
class FinishedModel(OwnClass):
    """The model"""

    model: str = option(
        help="A packed model, or the folder or hub name of a Whisper or a CTC model."
    )
    ngpu: int = option(0, "1 runs the model on a GPU, and 0 on the CPU.", at_least=0, at_most=1)
    dtype: Literal["float32", "bfloat16", "auto"] | None = option(
        None,
        f"{precision.HELP} If not given, auto for a Whisper that was fine-tuned at true length, "
        "and otherwise float32.",
    )

    def open(self, given: Settings) -> ShippedModel:
        """The decoding options that are `given` win over the model's own."""
        require_gpus(self.ngpu)
        device = torch.device("cuda" if self.ngpu else "cpu")
        model = open_model(self.model, device, given, self.model_module)
        precision.choose_precision(model.recognizer.model, self.dtype)
        return model
