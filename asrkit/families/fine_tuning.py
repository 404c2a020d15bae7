"""The options that the pretrained families share."""

from dataclasses import dataclass

from asrkit.config import option
from asrkit.errors import UserError


@dataclass(frozen=True)
class PretrainedOptions:
    """Fine-tuning a pretrained model"""

    pretrained_model: str | None = option(
        None,
        "The Whisper, wav2vec 2.0, HuBERT or WavLM model to fine-tune: a folder, or NAME or "
        "NAME@REVISION on the hub.",
    )
    pretrained_frozen_layers: int = option(
        0,
        "How many of the pretrained encoder's lowest layers stay frozen, with all under them.",
        at_least=0,
    )
    pretrained_mask_share: float = option(
        0.05,
        "The share of a pretrained model's frames that time masking hides in training.",
        at_least=0,
        at_most=0.9,
    )

    def __post_init__(self) -> None:
        if not self.pretrained_model:
            raise UserError("model-module: pretrained and pretrained-model go together")

    def frozen_of(self, layers: int) -> int:
        if (count := self.pretrained_frozen_layers) > layers:
            raise UserError(f"pretrained-frozen-layers is {count}, of only {layers} layers")
        return count
