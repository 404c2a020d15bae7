"""Earlier releases, taken from the repository's history, so that no copy of them can drift."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.helpers import ROOT, importing_from

RELEASES = ["fcefaa6", "8ff186d"]


@dataclass(frozen=True)
class Release:
    directory: Path

    def __truediv__(self, name):
        return self.directory / name

    def python(self, source, *arguments):
        """Run a program on that release's package, and return what it prints."""
        done = subprocess.run(
            [sys.executable, "-c", source, *map(str, arguments)],
            cwd=self.directory,
            env=os.environ | importing_from(self.directory),
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout


@pytest.fixture(scope="session", params=RELEASES)
def release(request, tmp_path_factory):
    archive = subprocess.run(["git", "-C", ROOT, "archive", request.param], capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs commit {request.param}, which a shallow clone lacks")
    release = Release(tmp_path_factory.mktemp(request.param))
    subprocess.run(["tar", "-x", "-C", release.directory], input=archive.stdout, check=True)
    assert release.python("import asrkit; print(asrkit.__file__)").startswith(str(release / ""))
    return release
