"""Commands that miss the warm process still pass their tests, in twice the time."""

import os
from pathlib import Path

import pytest

from tests.helpers import run, wait_for
from tests.warm_start.sitecustomize import SOCKET, socket_for_this_process


@pytest.mark.skipif(SOCKET not in os.environ, reason="only tools/test.sh has a warm process")
def test_what_training_adds_to_the_environment_does_not_hide_it(toy, tmp_path, no_plots):
    run(*toy.asr_train(tmp_path, max_updates=1))
    wait_for(Path(socket_for_this_process()).exists, 60)
