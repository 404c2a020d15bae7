"""Every command that reads a video takes the audio track that was chosen."""

import numpy as np
import pytest
import soundfile

from asrkit.bin.main import main
from asrkit.formats.data_json import read_data_json
from asrkit.formats.datadir import DataDir
from asrkit.formats.tables import read_table, write_table
from tests.helpers import run
from tests.media import RATE, Sound, film
from tests.sound import say

SAID = "A B D"


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    """A folder with one film and its text, and in `listed` a data directory that only names it."""
    root, rng = tmp_path_factory.mktemp("films"), np.random.default_rng(0)
    (root / "folder").mkdir()
    sounds = [Sound(say("C", rng), "ger"), Sound(say(SAID, rng), "eng")]
    path = film(root / "folder/it's a.mkv", sounds, codec="flac")
    path.with_suffix(".txt").write_text(SAID)
    write_table(root / "listed/wav.scp", {"a": path})
    write_table(root / "listed/text", {"a": SAID})
    return root


@pytest.fixture
def model(shipped):
    return f"--model={shipped / 'exp/tones/model'}"


def refused_and_then_run(capsys, *command, flag="--audio-track=en"):
    assert main([*map(str, command)]) == 1
    assert "has the audio tracks 0 (ger) and 1 (eng)" in capsys.readouterr().err
    run(*command, flag)
    return capsys.readouterr().out


@pytest.mark.parametrize("source", ["folder/it's a.mkv", "folder", "listed"])
def test_transcribe(films, model, source, capsys):
    assert refused_and_then_run(capsys, "transcribe", model, films / source).endswith(f"\t{SAID}\n")


def test_live(films, streaming, capsys):
    command = "transcribe", "--live=true", "--model", streaming("ctc"), films / "folder/it's a.mkv"
    assert refused_and_then_run(capsys, *command).split() == SAID.split()


@pytest.mark.parametrize("flag", ["--audio-track=1", "--language=en"])
def test_a_data_directory_remembers(films, model, tmp_path, capsys, flag):
    data, faster = tmp_path / "data", tmp_path / "faster"
    refused_and_then_run(capsys, "data", "import", films / "folder", data, flag=flag)
    run("data", "copy", "--speed=1.02", data, faster)
    run("data", "import", faster, tmp_path / "again")
    run("data", "export", faster, tmp_path / "lhotse")
    run("data", "import", tmp_path / "lhotse", tmp_path / "back")
    for directory in (data, tmp_path / "again", tmp_path / "back"):
        run("transcribe", model, directory)
        assert capsys.readouterr().out.endswith(f"\t{SAID}\n")


@pytest.mark.parametrize("command", ["label", "cut"])
def test_what_is_labelled_or_cut_remembers(films, model, tmp_path, capsys, command):
    sources = [films / "listed"] if command == "label" else sorted((films / "folder").iterdir())
    refused_and_then_run(capsys, command, model, *sources, tmp_path / "out")
    assert [*DataDir.read(tmp_path / "out").transcripts.values()] == [SAID]
    run("transcribe", model, tmp_path / "out")
    assert capsys.readouterr().out.endswith(f"\t{SAID}\n")


def test_commands_on_a_directory_that_names_no_track(films, model, tones, tmp_path, capsys):
    listed, listing = films / "listed", tmp_path / "data.json"
    refused_and_then_run(capsys, "evaluate", model, listed, tmp_path / "scored")
    assert read_table(tmp_path / "scored/hyp.txt") == {"a": SAID}
    refused_and_then_run(capsys, "data2json", "--sound=true", listed, tones / "dict.txt", listing)
    (utterance,) = read_data_json(listing)
    frames = 100 * len(say(SAID, np.random.default_rng(0))) / RATE
    assert 100 * soundfile.info(utterance.features).duration == pytest.approx(frames, rel=0.25)
    refused_and_then_run(capsys, "fbank", listed, tmp_path / "fbank")
    counted = int(read_table(tmp_path / "fbank/utt2num_frames")["a"])
    assert counted == pytest.approx(utterance.frames, abs=3)
    refused_and_then_run(capsys, "states", model, listed, tmp_path / "states")
