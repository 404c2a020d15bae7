"""Batches that fill the devices, for a config that leaves their size open."""

import logging
import math
from dataclasses import dataclass

import torch

from asrkit.config import Settings, option
from asrkit.data.plan import BatchOptions
from asrkit.families.interface import AsrModel
from asrkit.training.ranks import Ranks

logger = logging.getLogger(__name__)

_FRAMES_ON_A_CPU = 20_000
_USABLE_SHARE = 0.8  # of a GPU's memory. The rest is for its context and for fragments
_BYTES_PER_WEIGHT = 20  # itself, its gradient, two moments and a teacher
_FRONT_END_BYTES = 250_000  # for each frame


@dataclass(frozen=True)
class UpdateSize:
    """Batches that suit the machine"""

    update_frames_in: int = option(
        0,
        "Input frames in an update, on any machine. Unless they are given too, batch-frames-in "
        "is what the devices hold, and accum-grad makes up the rest.",
        at_least=0,
    )


def fitted_batches(settings: Settings, model: AsrModel, ranks: Ranks) -> Settings:
    """Choose `batch-frames-in` and `accum-grad`, as defaults for these settings."""
    update, given = settings.get(UpdateSize).update_frames_in, settings.get(BatchOptions)
    if given.batch_size or given.batch_bins or given.batch_frames_out or given.batch_frames_inout:
        if update:
            logger.warning("update-frames-in is ignored, since batches are sized in other units")
        return Settings()
    if not update and (given.batch_frames_in or ranks.device.type != "cuda"):
        return Settings()
    held = ranks.share.size * min(ranks.gather(frames_held(model, ranks.device)))
    frames = given.batch_frames_in or held
    batches = math.ceil((update or frames) / frames)
    chosen = {"batch_frames_in": math.ceil((update or frames) / batches), "accum_grad": batches}
    if left_open := {name: n for name, n in chosen.items() if not settings.first_given(name)}:
        said = (f"{name.replace('_', '-')} {number}" for name, number in left_open.items())
        logger.info("chosen for this machine: %s", ", ".join(said))
    return Settings.from_stored(left_open, "the batches that suit this machine")


def frames_held(model: AsrModel, device: torch.device) -> int:
    """Estimate the input frames that fit in a device's memory."""
    if device.type != "cuda":
        return _FRAMES_ON_A_CPU
    weights, in_encoder = (sum(p.numel() for p in m.parameters()) for m in (model, model.encoder))
    memory = torch.cuda.get_device_properties(device).total_memory
    free = _USABLE_SHARE * memory - _BYTES_PER_WEIGHT * weights
    # A layer keeps about as many values for a frame as it has weights per unit.
    frames = free / (_FRONT_END_BYTES + 4 * in_encoder / model.encoder.width)
    return max(int(frames) // 1000 * 1000, 1000)
