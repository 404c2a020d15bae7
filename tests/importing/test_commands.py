"""A folder may be a stranger's, so the commands of its wav.scp run only when that is allowed."""

import shutil
import subprocess

import pytest

from asrkit.bin.main import main
from asrkit.formats.tables import read_table, write_table
from tests.helpers import run


@pytest.fixture
def strangers(tones, tmp_path):
    """Makes a folder of one plain recording and one more, whose entry may name {ran} and {wav}."""

    def write(entry):
        wav = shutil.copy(tones.audio("s0-00"), tmp_path / "a.wav")
        entries = {"plain": wav, "piped": entry.format(ran=tmp_path / "ran", wav=wav)}
        write_table(tmp_path / "folder" / "wav.scp", entries)
        return tmp_path / "folder"

    return write


@pytest.mark.parametrize(
    "entry",
    [
        "touch {ran}; cat {wav} |",
        "touch {ran}; cat {wav} | sox -t wav - -t wav - speed 0.9 |",
        "sox {wav} -t wav - speed 0.9 | touch {ran} |",
        "./sph2pipe -f wav missing.sph |",
    ],
)
def test_import_names_a_command_and_does_not_run_it(strangers, tmp_path, capsys, entry):
    folder = strangers(entry)
    assert main(["data", "import", str(folder), str(tmp_path / "out")]) == 1
    assert "--allow-commands true" in capsys.readouterr().err
    run("data", "import", folder, tmp_path / "out", "--skip-bad")
    assert [*read_table(tmp_path / "out/wav.scp")] == ["plain"]
    assert not (tmp_path / "ran").exists()


def test_transcribe_runs_commands_only_when_allowed(strangers, shipped, tmp_path, capsys):
    folder = strangers("touch {ran}; cat {wav} |")
    words = ["transcribe", "--model", str(shipped / "exp/tones/model"), str(folder)]
    assert main(words) == 1
    said = capsys.readouterr()
    assert "--allow-commands true" in said.err and said.out.startswith("plain\t")
    assert not (tmp_path / "ran").exists()
    run(*words, "--allow-commands")
    assert "piped\t" in capsys.readouterr().out and (tmp_path / "ran").exists()


def test_a_copy_at_another_speed_needs_no_flag_and_no_shell(strangers, tmp_path, monkeypatch):
    run("data", "copy", strangers("a.wav"), tmp_path / "fast", "--speed=2")
    monkeypatch.delattr(subprocess, "run")
    run("data", "import", tmp_path / "fast", tmp_path / "out")
    assert {*read_table(tmp_path / "out/wav.scp").values()} == {
        f"sox {tmp_path}/a.wav -t wav - speed 2 |"
    }


@pytest.mark.slow
def test_a_new_recipe_runs_commands_only_when_allowed(strangers, tones, tmp_path):
    run("new", tmp_path / "recipe")
    command = [tmp_path / "recipe/run.sh", "--data", tones.directory, "--stop-stage", "0"]
    command += ["--unlabeled", strangers("touch {ran}; cat {wav} |")]
    assert "--allow-commands true" in subprocess.run(command, capture_output=True, text=True).stderr
    assert not (tmp_path / "ran").exists()
    subprocess.run([*command, "--allow-commands", "true"], capture_output=True)
    assert (tmp_path / "ran").exists()


def test_a_report_runs_commands_only_when_allowed(shipped, tones, tmp_path, capsys):
    recipe = shutil.copytree(shipped, tmp_path / "recipe")
    entries = {n: f"touch {tmp_path}/ran; cat {tones.audio(n)} |" for n in tones.transcripts}
    write_table(recipe / "data/dev/wav.scp", entries)
    [hypotheses] = recipe.glob("exp/tones/decode_*/hyp.txt")
    write_table(hypotheses, read_table(hypotheses) | {"s0-00": ""})
    words = ["report", recipe / "exp/tones", "--out", tmp_path / "report.html"]
    run(*words)
    assert "--allow-commands true" in capsys.readouterr().err and not (tmp_path / "ran").exists()
    run(*words, "--allow-commands")
    assert (tmp_path / "ran").exists()
