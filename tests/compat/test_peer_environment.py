"""Runs the tests of in_espnet/ where ESPnet1 and Chainer are, which is also on NumPy 1.23."""

import subprocess
from pathlib import Path

import pytest

from tests.helpers import ROOT

FILES = sorted(Path(__file__).with_name("in_espnet").glob("test_*.py"))


@pytest.mark.slow
@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_beside_espnet(peer, path, tmp_path):
    command = [peer("../espnet/bin/python"), "-m", "pytest", "-q", "-m", "", "--basetemp", tmp_path]
    result = subprocess.run([*command, path], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert " passed" in result.stdout and " skipped" not in result.stdout
