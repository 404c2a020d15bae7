"""The options that the pretrained families share."""

from dataclasses import dataclass
from typing import Literal

from torch import nn

from asrkit.config import option
from asrkit.errors import UserError
from asrkit.models.lora import add_lora, halve_frozen
from asrkit.models.recomputing import RecomputingOptions, recompute_activations, stacked_blocks

# A pack has plain weights, whatever saved memory in training.
AS_PACKED = {"lora_rank": 0, "frozen_dtype": "float32", "activation_checkpointing": False}


@dataclass(frozen=True)
class PretrainedOptions(RecomputingOptions):
    """Fine-tuning a pretrained model"""

    pretrained_model: str | None = option(
        None,
        "The model to fine-tune, Whisper, any CTC type of transformers or one of ESPnet2's: a "
        "folder, or NAME or NAME@REVISION on the hub.",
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
    lora_rank: int = option(
        0,
        "Fine-tune by low-rank adaptation (LoRA) of this rank. 0 trains all the weights.",
        at_least=0,
        at_most=1024,
    )
    lora_alpha: float = option(
        32.0, "LoRA's change of a weight is scaled by lora-alpha / lora-rank.", at_least=0
    )
    frozen_dtype: Literal["float32", "bfloat16"] = option(
        "float32",
        "The precision in which the matrices of frozen layers, and those beside LoRA, are held "
        "and stored.",
    )

    def __post_init__(self) -> None:
        if not self.pretrained_model:
            raise UserError("model-module: pretrained and pretrained-model go together")

    def frozen_of(self, layers: int) -> int:
        if (count := self.pretrained_frozen_layers) > layers:
            raise UserError(f"pretrained-frozen-layers is {count}, of only {layers} layers")
        return count

    def adapt(self, network: nn.Module) -> None:
        """Give a pretrained network the weights of LoRA, once its lowest layers are frozen."""
        if self.lora_rank:
            add_lora(network, self.lora_rank, self.lora_alpha)

    def save_memory(self, network: nn.Module) -> None:
        """Prepare an adapted network for training."""
        if self.frozen_dtype == "bfloat16":
            halve_frozen(network)
        if self.activation_checkpointing:
            recompute_activations(stacked_blocks(network))
