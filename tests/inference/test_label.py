"""`asrkit label` and `asrkit evaluate`."""

import json
import shutil

import numpy as np
import pytest
import soundfile

from asrkit.bin.main import main
from asrkit.commands.inference.label import LabelOptions, labelled
from asrkit.formats.datadir import DataDir
from asrkit.formats.tables import read_table, write_table
from asrkit.formats.transcripts import Passage, Transcript
from asrkit.inference.recognizer import Recognizer
from asrkit.inference.recordings import Result
from asrkit.text.normalize import Normalization
from tests.helpers import run
from tests.sound import RATE
from tests.whisper import save_whisper


@pytest.fixture
def model(shipped):
    return "--model", shipped / "exp" / "tones" / "model"


@pytest.fixture
def speech(tones, tmp_path):
    directory = tones.copy_through([], tmp_path / "speech")
    shutil.copy(tones / "utt2spk", directory)
    (directory / "text").unlink()
    return directory


@pytest.fixture
def heard(monkeypatch):
    """The chunks that reach the model."""
    chunks, real = [], Recognizer.recognize

    def noting(recognizer, inputs, names):
        chunks.extend(inputs)
        return real(recognizer, inputs, names)

    monkeypatch.setattr(Recognizer, "recognize", noting)
    return chunks


def test_the_surest_labels_make_a_data_directory(model, speech, tones, tmp_path, heard):
    run("label", *model, speech, out := tmp_path / "out", "--keep=1")
    assert read_table(out / "text") == tones.transcripts
    confidences = {name: float(value) for name, value in read_table(out / "utt2conf").items()}
    run("label", *model, speech, out, "--keep=0.25", "--normalize=lower")
    run("data", "validate", out)
    kept = read_table(out / "text")
    assert kept == {name: tones.transcripts[name].lower() for name in kept} and len(kept) == 8
    assert min(map(confidences.get, kept)) >= max(map(confidences.get, confidences - kept.keys()))
    assert read_table(out / "utt2spk") == {name: name[:2] for name in kept}
    floor = sorted(confidences.values())[-3]
    run("label", *model, speech, out, "--keep=1", f"--confidence={floor}")
    assert read_table(out / "text").keys() == {n for n, c in confidences.items() if c >= floor}
    assert len(heard) == 32


def test_only_what_has_changed_is_heard_again(model, speech, tones, tmp_path, heard, capsys):
    argv = [*map(str, ("label", *model, speech, out := tmp_path / "out", "--keep=1"))]
    (speech / "s1-01.wav").write_text("damaged")
    assert main(argv) == 1 and "s1-01" in capsys.readouterr().err
    assert len(heard) == 31 and not (out / "text").exists()
    for name in ("s1-01", "s2-02"):
        shutil.copy(tones.audio("s0-00"), speech / f"{name}.wav")
    run(*argv)
    assert len(heard) == 33 and read_table(out / "text")["s2-02"] == tones.transcripts["s0-00"]
    run(*argv, "--beam-size=2")
    assert len(heard) == 65


def test_jobs_cut_long_recordings_into_utterances(model, tones, tmp_path):
    names = [*tones.transcripts][:8]
    clips = [np.pad(soundfile.read(tones.audio(name))[0], 2 * RATE) for name in names]
    soundfile.write(tmp_path / "long one.wav", np.concatenate(clips), RATE)
    edges = np.cumsum([0, *map(len, clips)]) / RATE
    write_table(tmp_path / "in/wav.scp", {"r": tmp_path / "long one.wav"})
    write_table(tmp_path / "in/segments", {"a": f"r 0 {edges[3]}", "b": f"r {edges[3]} -1"})
    run("label", *model, tmp_path / "in", out := tmp_path / "it's out", "--keep=1", "--nj=2")
    data = DataDir.read(out)
    assert [*data.transcripts.values()] == [tones.transcripts[name] for name in names]
    assert [*data.speakers.values()] == [*"aaabbbbb"]
    for segment, start, end in zip(data.segments.values(), edges, edges[1:], strict=False):
        assert start + 1 < segment.start < start + 2.2 and end - 2.6 < segment.end < end - 1


def test_labels_in_a_rarer_language_are_left_out(caplog):
    said = {"a": ("Yes.", "en"), "b": ("是", "zh"), "c": ("No", "en"), "d": ("...", "zh")}
    heard = {
        n: Result(Transcript((Passage(text, 0, 1, (), code),)), False)
        for n, (text, code) in said.items()
    }
    data = DataDir({"wav.scp": dict.fromkeys(said, "x.wav"), "utt2spk": dict.fromkeys(said, "s")})
    kept = labelled(data, heard, LabelOptions(keep=1), Normalization(("punctuation",)))
    assert kept.transcripts == {"a": "Yes", "c": "No"} and kept.recordings.keys() == {"a", "c"}


def test_evaluating_normalises_both_sides_and_counts_silence(
    model, speech, tones, tmp_path, capsys
):
    assert main(["evaluate", *map(str, model), str(speech), str(tmp_path / "out")]) == 1
    assert "no transcripts" in capsys.readouterr().err
    write_table(speech / "text", {name: f"{text}!" for name, text in tones.transcripts.items()})
    soundfile.write(speech / "s0-00.wav", np.zeros(RATE), RATE)
    run("evaluate", *model, speech, out := tmp_path / "decode_test", "--normalize=punctuation")
    errors = json.loads((out / "score.json").read_text())["word"]["errors"]
    assert errors == len(tones.transcripts["s0-00"].split())
    run("results", out)


def test_a_sound_that_whisper_is_not_given_is_named(tones, speech, tmp_path, capsys, caplog):
    save_whisper(whisper := tmp_path / "whisper")
    run("transcribe", "--model", whisper, tones.audio("s0-00"))
    assert f"{tones.audio('s0-00')}: passed over" in caplog.text
    assert main(["label", f"--model={whisper}", "--nj=1", str(speech), str(tmp_path / "out")]) == 1
    assert caplog.text.count(" s0-00: passed over") == 1
    assert "recognised no words" in capsys.readouterr().err
