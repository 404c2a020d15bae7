"""docs/examples/own_encoder.py does all that our own encoders do, through the commands."""

import json
import shutil

import pytest
import soundfile
import torch

import asrkit
from asrkit.bin.main import main
from asrkit.formats.tables import read_table
from asrkit.weights.files import load
from tests.helpers import BINS, EXAMPLES, assert_identical, flags, new_model, read_log, run

TDNN = f"{EXAMPLES / 'own_encoder.py'}:Tdnn"


def training(shipped, outdir, **changes):
    options = dict.fromkeys(("train_json", "valid_json"), shipped / "data.json")
    options |= {"model_module": TDNN, "tdnn_width": 16, "tdnn_dilations": "1,2", "dunits": 16}
    options |= {"dict": shipped / "dict.txt", "outdir": outdir, "batch_size": 4, "epochs": 8}
    options |= {"opt": "adam", "lr": 0.02, "mtlalpha": 0.9, "dropout_rate": 0.1, "patience": 0}
    options |= {"threads": 1, "num_save_attention": 0, "num_save_ctc": 0}
    return ["asr-train", *flags(options | changes)]


@pytest.fixture(scope="module")
def experiment(shipped, tmp_path_factory):
    directory = tmp_path_factory.mktemp("tdnn")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "asrkit.commands.training.running.plot_curves", lambda records, directory: None
        )
        run(*training(shipped, directory))
    model = ["--model", directory / "model.loss.best", "--model-module", TDNN, "--ctc-weight=0.9"]
    features = ["--fbank-config", shipped / "fbank.conf", "--cmvn", shipped / "cmvn.ark"]
    run("pack", directory / "model", "--units=word", "--beam-size=3", *model, *features)
    return directory


def test_it_is_short():
    assert len((EXAMPLES / "own_encoder.py").read_text().splitlines()) < 60


def test_padding_changes_nothing():
    encoder = new_model({"model_module": TDNN}).encoder
    features = torch.randn(2, 50, BINS)
    together = encoder(features, torch.tensor([50, 23])).frames
    torch.testing.assert_close(together[1:, :5], encoder(features[1:, :23], torch.tensor([23]))[0])
    assert (encoder.frame_shift, encoder.shortest_input) == (4, 4)


def test_it_resumes_exactly(shipped, experiment, tmp_path, no_plots):
    run(*training(shipped, tmp_path, resume=experiment / "snapshot.ep.7"))
    assert_identical(*(load(d / "snapshot.ep.8")["objective"] for d in (experiment, tmp_path)))


def test_it_takes_a_teacher(shipped, experiment, tmp_path, no_plots):
    teaching = {"init": experiment / "model.loss.best", "unlabeled_json": shipped / "data.json"}
    run(*training(shipped, tmp_path, epochs=1, lr=0.001, **teaching))
    (record,) = read_log(tmp_path)
    assert record["main/labels_kept"] == 1 and record["validation/teacher/cer_ctc"] < 0.1


def test_it_decodes(shipped, experiment, tones, tmp_path):
    model = ["--model", experiment / "model.loss.best", "--model-module", TDNN]
    run(
        "decode", shipped / "data.json", tmp_path, "--", *model, "--beam-size=3", "--ctc-weight=0.9"
    )
    assert read_table(tmp_path / "hyp.txt") == tones.transcripts


def test_its_pack_transcribes_and_exports(experiment, tones, tmp_path, capsys):
    onnxruntime = pytest.importorskip("onnxruntime")
    name, pack = "s1-05", ["--model", experiment / "model", "--model-module", TDNN]
    run("transcribe", *pack, tones.audio(name))
    assert capsys.readouterr().out == f"{tones.audio(name)}\t{tones.transcripts[name]}\n"

    transcriber = asrkit.Transcriber.load(experiment / "model", model_module=TDNN)
    words = transcriber.transcribe(tones.audio(name)).words
    assert [word.text for word in words] == tones.transcripts[name].split()
    run("export", *pack, tmp_path / "tdnn.onnx")
    features = transcriber.features(*soundfile.read(tones.audio(name)))
    inputs = {"features": features[None], "lengths": [len(features)]}
    log_probs, _ = onnxruntime.InferenceSession(tmp_path / "tdnn.onnx").run(None, inputs)
    path = torch.from_numpy(log_probs[0].argmax(axis=1)).unique_consecutive()
    assert " ".join("..ABCD"[token] for token in path if token) == tones.transcripts[name]


def test_a_pack_runs_no_code_that_was_not_named(experiment, tones, tmp_path, monkeypatch, capsys):
    pack = shutil.copytree(experiment / "model", tmp_path / "model")
    stored = json.loads((pack / "model.json").read_text())[2]
    assert stored["model_module"] == "own_encoder.py:Tdnn"
    for folder in (pack, tmp_path):
        (folder / "own_encoder.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    monkeypatch.chdir(tmp_path)
    for command in (["transcribe", str(tones.audio("s1-05"))], ["export", "a.onnx"]):
        assert main([*command, "--model", "model"]) == 1
        assert "'own_encoder.py:Tdnn'" in (said := capsys.readouterr().err)
        assert "--model-module" in said and not (tmp_path / "ran").exists()
