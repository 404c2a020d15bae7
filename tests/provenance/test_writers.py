"""Two writers at once, and what a killed one leaves."""

import errno
import os
import signal
import subprocess
import sys

import pytest

from asrkit.bin.main import main
from asrkit.files import claiming, write_text
from tests.helpers import run

WRITE_AND_WAIT = """
import sys
from contextlib import nullcontext
from pathlib import Path
from asrkit.files import atomic_write, claiming
path = Path(sys.argv[1])
with claiming(path) if path.name == "dict.txt" else nullcontext(), atomic_write(path):
    print(flush=True)
    sys.stdin.read()
"""


def start_writing(path):
    command = [sys.executable, "-c", WRITE_AND_WAIT, path]
    writer = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    writer.stdout.readline()
    return writer


def test_the_second_is_named_and_a_killed_one_is_cleared_up(tones, tmp_path, capsys):
    with start_writing(tmp_path / "dict.txt") as first, start_writing(tmp_path / "other") as other:
        assert main(["dict", str(tones / "text"), str(tmp_path / "dict.txt")]) == 1
        assert "another run is making dict.txt" in capsys.readouterr().err
        first.kill()
        first.wait()
        assert len([*tmp_path.glob(".*.partial")]) == 2
        run("dict", tones / "text", tmp_path / "dict.txt")
        assert [path.name for path in tmp_path.glob(".*.partial")] == [
            f".other.{other.pid}.partial"
        ]
    assert other.returncode == 0 and (tmp_path / "other").exists()


def test_any_write_clears_up_after_its_own_killed_forerunner(tmp_path):
    with start_writing(tmp_path / "report.html") as writer:
        writer.kill()
    write_text(tmp_path / "report.html", "whole")
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]


def test_a_place_that_cannot_be_written_is_named_and_a_refusal_leaves_nothing(
    tones, tmp_path, capsys
):
    (tmp_path / "file").touch()
    assert main(["dict", str(tones / "text"), str(tmp_path / "file" / "dict.txt")]) == 1
    assert "file/dict.txt: cannot be written" in capsys.readouterr().err
    assert main(["dict", str(tmp_path / "none"), str(tmp_path / "new" / "dict.txt")]) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


FORK_AND_WAIT = """
import os, sys
from pathlib import Path
from asrkit.files import claiming
with claiming(Path(sys.argv[1])):
    if not os.fork():
        print(flush=True)
    sys.stdin.read()
    os._exit(0)
"""


def test_a_worker_that_outlives_a_killed_run_holds_no_lock(tones, tmp_path):
    command = [sys.executable, "-c", FORK_AND_WAIT, tmp_path / "dict.txt"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        assert main(["dict", str(tones / "text"), str(tmp_path / "dict.txt")]) == 1
        parent.kill()
        assert parent.wait() == -signal.SIGKILL
        run("dict", tones / "text", tmp_path / "dict.txt")


def test_a_run_is_not_kept_out_by_itself(tmp_path):
    with claiming(tmp_path / "new" / "a"), claiming(tmp_path / "new" / "a"):
        pass
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_a_disk_without_locks_is_written_with_a_warning(tones, tmp_path, monkeypatch, capsys, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr("fcntl.flock", refuse)
    (anothers := tmp_path / ".other.1.partial").touch()
    run("dict", tones / "text", tmp_path / "dict.txt")
    assert "cannot be locked" in capsys.readouterr().err
    assert (tmp_path / "dict.txt").exists() and anothers.exists()
