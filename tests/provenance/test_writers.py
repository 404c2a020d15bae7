"""Two writers at once, and what a killed one leaves."""

import subprocess
import sys

from asrkit.bin.main import main
from asrkit.files import write_text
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
