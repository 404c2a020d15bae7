"""The transcriber's whole loop, as docs/new_language.md has it, with a tiny Whisper."""

import csv
import json
import subprocess
from pathlib import Path

import pytest
import soundfile
import yaml

from asrkit.formats.datadir import DataDir
from tests.helpers import ROOT, read_log, run
from tests.whisper import save_whisper

pytestmark = pytest.mark.slow
VOICE = ROOT / "egs/demo/asr1/corpus/audio/ed.ogg"
QUICK_TO_LEARN = """
{opt: adamw, lr: 3e-3, letter-ctc-weight: 0.5, batch-frames-in: 200, join-utterances: false,
 language: Kichwa, epochs: 10, patience: 0, keep-snapshots: 1, num-save-attention: 0}
"""


def said_in(directory):
    """The transcripts, by the name of the audio file."""
    data = DataDir.read(directory)
    return {
        Path(data.recordings[segment.recording]).stem: data.transcripts[name]
        for name, segment in data.segments.items()
    }


def test_from_a_few_transcripts_round_the_loop_to_a_streaming_model(tmp_path):
    pytest.importorskip("onnx")
    save_whisper(tmp_path / "whisper", d_model=32, init_std=0.05)
    recipe, (samples, rate) = tmp_path / "recipe", soundfile.read(VOICE)
    for number in range(24):
        (folder := tmp_path / ("speech" if number % 2 else "first")).mkdir(exist_ok=True)
        soundfile.write(folder / f"clip{number}.wav", samples[number * rate :][:rate], rate)
        if folder.name == "first":
            (folder / f"clip{number}.txt").write_text("a b")

    def run_sh(words):
        command = f"recipe/run.sh --data first --language Kichwa --nj 1 {words}".split()
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run("new", recipe, "--pretrained", tmp_path / "whisper")
    (recipe / "conf").mkdir(exist_ok=True)
    (recipe / "conf/fine_tune.yaml").write_text(QUICK_TO_LEARN)
    run_sh("")
    suggested = yaml.safe_load((recipe / "data/suggested/train/fine_tune.yaml").read_text())
    assert suggested["letter-ctc-weight"] > 0  # since this Whisper knows no language
    first, rounds = said_in(recipe / "data/train"), tmp_path / "rounds"
    model = recipe / "exp/fine_tuned/model"
    run("draft", "--model", model, "--format=csv", "--minutes=0.05", tmp_path / "speech", rounds)

    origins = json.loads((rounds / "round1.drafts.json").read_text())["sentences"]
    checked = [Path(origin["entry"]).stem for origin in origins[:-1]]
    with (rounds / "round1.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    for row in rows[:-1]:
        row["text"] = "d c"
    with (rounds / "round1.csv").open("w", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])

    (recipe / "conf/continue.yaml").write_text("{epochs: 1, ema-half-life: 2}")
    study = "--unlabeled speech --generations 1 --study-n-average 1 --distil true --epochs 10"
    run_sh(f"--corrections rounds --tag second {study}")
    corrected = dict.fromkeys(checked, "d c")
    assert checked and said_in(recipe / "data/train") == first | corrected
    labelled = said_in(recipe / "data/labels_second_student1").keys()
    assert labelled and labelled <= {clip.stem for clip in tmp_path.glob("speech/*")} - {*checked}
    logs = (read_log(recipe / f"exp/second_{run}/results") for run in ("control", "student1"))
    control, student = (log[-1] for log in logs)
    assert control["iteration"] == student["iteration"]
    assert "labels_second_student1" in (recipe / "exp/second_student1/train.log").read_text()
    distilled = recipe / "distilled/second"
    taught = said_in(distilled / "data/train")
    assert taught.items() > (first | corrected).items()
    assert not taught.keys() & {*said_in(recipe / "data/dev"), *said_in(recipe / "data/test")}
    assert [*distilled.glob("exp/asr/sherpa-onnx/*.onnx")]
