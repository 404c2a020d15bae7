"""How the commands that take audio name their model."""

from dataclasses import dataclass
from typing import Literal

from asrkit.config import Settings, option
from asrkit.families.registry import OwnClass
from asrkit.inference import precision
from asrkit.inference.shipped import ShippedModel, open_model
from asrkit.machine.devices import chosen_device, gpu_option


@dataclass(frozen=True)
class FinishedModel(OwnClass):
    """The model"""

    model: str = option(
        help="A packed model, or the folder or hub name of a Whisper or a CTC model."
    )
    ngpu: int | None = gpu_option()
    dtype: Literal["float32", "bfloat16", "auto"] | None = option(
        None,
        f"{precision.HELP} If not given, auto for a Whisper that was fine-tuned at true length, "
        "and otherwise float32.",
    )

    def open(self, given: Settings) -> ShippedModel:
        """The decoding options that are `given` win over the model's own."""
        device = chosen_device(self.ngpu, runs_users_code=bool(self.model_module))
        model = open_model(self.model, device, given, self.model_module)
        precision.choose_precision(model.recognizer.model, self.dtype)
        return model
