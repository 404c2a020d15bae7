"""Choosing and preparing the device that torch computes on."""

import torch

from asrkit.errors import UserError
from asrkit.runtime import keep_freed_memory


def require_gpus(count: int) -> None:
    if count > (found := torch.cuda.device_count()):
        raise UserError(
            f"{count} GPUs are asked for, and torch finds {found}", cure="Lower --ngpu."
        )


def has_fast_bfloat16(device: torch.device) -> bool:
    """torch computes in bfloat16 on any device, but emulates it slowly on most."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.cpu._is_avx512_bf16_supported()


def prepare_device(gpu: int | None) -> torch.device:
    keep_freed_memory()
    torch.set_flush_denormal(True)  # late in training they would slow the CPU severalfold
    if gpu is None:
        return torch.device("cpu")
    require_gpus(gpu + 1)
    torch.cuda.set_device(gpu)
    return torch.device("cuda", gpu)
