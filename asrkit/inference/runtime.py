"""How a network is run: on which device, in which precision, and on how much at a time."""

from typing import NamedTuple

import torch

from asrkit.families.interface import AsrModel
from asrkit.machine.devices import has_fast_bfloat16

_WHOLE_NETWORK = {"float64": torch.float64, "float16": torch.float16}


class BatchLimits(NamedTuple):
    """The bounds of one batch. They are set by memory, and change only the rounding."""

    frames: int  # of the encoder's output, with padding
    frames_times_beam: int
    hypotheses: int  # utterances times the beam
    padded_utterances: int  # for an encoder that pads every input to its longest
    sorted_seconds: int  # of audio that is held, and sorted by length for less padding


CPU_LIMITS = BatchLimits(2_000, 20_000, 640, 16, 300)
GPU_LIMITS = BatchLimits(16_000, 160_000, 2_560, 16, 2_400)


def batch_limits(device: torch.device) -> BatchLimits:
    return CPU_LIMITS if device.type == "cpu" else GPU_LIMITS


def for_inference(network: AsrModel, device: torch.device, dtype: str | None) -> AsrModel:
    """Return the network on this device and in this precision, as `RuntimeOptions` names it."""
    network.to(device, _WHOLE_NETWORK.get(dtype or ""))
    may_use_bfloat16 = dtype == "auto" if dtype else network.prefers_bfloat16
    if dtype == "bfloat16" or (may_use_bfloat16 and has_fast_bfloat16(device)):
        network.use_bfloat16()
    return network
