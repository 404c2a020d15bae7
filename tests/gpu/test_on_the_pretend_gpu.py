"""Runs the tests that need a GPU on the pretend one, which takes over a whole process."""

import subprocess
import sys

import pytest
import torch

from tests.helpers import ROOT


@pytest.mark.slow
@pytest.mark.skipif(torch.version.cuda is not None, reason="needs a torch without CUDA")
def test_every_test_of_a_gpu_passes(tmp_path):
    command = [sys.executable, "-m", "pytest", "-p", "tests.pretend_cuda.plugin", "-q", "-m", "gpu"]
    done = subprocess.run(
        [*command, "--basetemp", tmp_path], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert " passed" in done.stdout and "no GPU" not in done.stdout
