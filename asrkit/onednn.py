"""Float32 matrix products at the full width of an AMD CPU.

torch leaves them to MKL, which uses AVX-512 on Intel's CPUs alone. oneDNN uses it on any, but
compiles a kernel for each new shape, which only a large or a recurring product repays.
"""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache

import torch
from torch import Tensor


def suits_onednn(x: Tensor) -> bool:
    return (
        x.is_cpu
        and x.dtype == torch.float32
        and not (torch.is_autocast_enabled("cpu") or torch.jit.is_tracing())  # type: ignore[attr-defined]
        and _is_faster_and_exact()
    )


def fastest_products(like: Tensor) -> AbstractContextManager[None]:
    return _by_onednn() if suits_onednn(like) else nullcontext()


def keep_more_kernels() -> None:
    """Twice oneDNN's default, so that a small corpus's shapes are compiled in one epoch alone.

    A kernel takes up to 0.6 MB. oneDNN reads the setting when it first runs.
    """
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "2048")


@cache
def _is_faster_and_exact() -> bool:
    """AMD's CPUs with AVX-512 are those that have its bfloat16 and lack AMX.

    torch calls oneDNN only where bfloat16 is allowed, and oneDNN takes that up only with AMX. As
    neither promises so, a product that bfloat16 would round is tried first.
    """
    if not hasattr(torch.backends.mkldnn, "matmul"):  # before torch 2.9
        return False
    if not torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported():
        return False
    fine = torch.full((256, 256), 1 + 2**-20, dtype=torch.float32)
    with _by_onednn():
        return torch.equal(fine @ torch.eye(256, dtype=torch.float32), fine)


@contextmanager
def _by_onednn() -> Iterator[None]:
    products = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    before, products.fp32_precision = products.fp32_precision, "bf16"
    try:
        yield
    finally:
        products.fp32_precision = before
