import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import ROOT


@pytest.fixture
def recipe(tmp_path):
    """Copies a recipe, and gives its directory and a way to run it."""
    checkout = tmp_path / "a b 'c' \"d\" $HOME é JOB"
    generated = shutil.ignore_patterns(
        "data", "downloads", "dump", "exp", "fbank", "tensorboard", "peers"
    )
    for name in ("egs", "tools", "utils"):
        shutil.copytree(ROOT / name, checkout / name, symlinks=True, ignore=generated)
    (checkout / "asrkit").symlink_to(ROOT / "asrkit")
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith("ASRKIT")
    }
    environment["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"

    def of(corpus, task="asr1"):
        directory = checkout / "egs" / corpus / task

        def run(*words, status=0, **variables):
            done = subprocess.run(
                [directory / "run.sh", *map(str, words)],
                cwd=tmp_path,
                env=environment | variables,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            assert done.returncode == status and "Traceback" not in done.stdout, done.stdout
            return done.stdout

        return directory, run

    return of
