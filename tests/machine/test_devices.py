"""Which GPUs a build of torch can use."""

import pytest
import torch

from asrkit.machine.devices import gpus_unasked
from asrkit.machine.runtime import NO_GPU


@pytest.fixture
def is_taken(monkeypatch):
    monkeypatch.delenv(NO_GPU)
    for name, answer in {"is_available": True, "device_count": 1, "get_device_name": "X"}.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)

    def is_taken(capability, built):
        monkeypatch.setattr(torch.cuda, "get_arch_list", built.split)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: divmod(capability, 10))
        return bool(gpus_unasked())

    return is_taken


@pytest.mark.parametrize(
    ("capability", "built", "expected"),
    [
        (120, "sm_75 sm_80 sm_90", False),
        (100, "sm_90 sm_120", False),
        (70, "sm_75 sm_80", False),
        (89, "sm_75 sm_86 sm_90", True),
        (90, "sm_80 sm_90a", True),
        (121, "sm_90 compute_120", True),
        (94, "gfx90a gfx942", True),
    ],
)
def test_a_gpu_needs_kernels_of_its_own_major_version(
    is_taken, caplog, capability, built, expected
):
    assert is_taken(capability, built) == expected
    assert ("has no kernels" in caplog.text) != expected


def test_the_verdict_is_torchs_own(is_taken):
    if not (table := getattr(torch.cuda, "DEVICE_REQUIREMENT", None)):
        pytest.skip("this torch has no table of the GPUs that its kernels serve")
    for kernels, served in table.items():
        for gpu in {*table, 130} - {101}:  # which is another number for 110
            assert is_taken(gpu, f"sm_{kernels}") == (gpu in served), (kernels, gpu)
