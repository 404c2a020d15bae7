"""When a recogniser decodes in bfloat16."""

from asrkit.families.interface import AsrModel
from asrkit.machine.devices import has_fast_bfloat16

HELP = (
    "The precision that the model computes in. bfloat16 is for the encoder, or for all of a "
    "Whisper, and auto picks it where the hardware has it."
)


def choose_precision(model: AsrModel, dtype: str | None = None) -> None:
    """Call it once the model is on its device."""
    is_allowed = dtype == "auto" if dtype else model.prefers_bfloat16
    if dtype == "bfloat16" or (is_allowed and has_fast_bfloat16(next(model.parameters()).device)):
        model.use_bfloat16()
