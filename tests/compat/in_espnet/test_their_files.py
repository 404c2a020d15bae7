"""What ESPnet1's own programs train, decoded by them and by asrkit."""

import json

import pytest
import torch
from espnet.bin import asr_recog, asr_train, lm_train

from asrkit.bin.main import main
from asrkit.families.description import load_asr
from tests.helpers import flags, read_log, run

RNN = {"elayers": 1, "eunits": 16, "eprojs": 16, "subsample": "1_2", "dunits": 16, "adim": 8}
RNN |= {"atype": "location", "aconv_chans": 2, "aconv_filts": 5, "eps": 1e-3}
WORDS = ["A", "AB", "ABC", "B", "BA", "C", "CA", "CC"]


@pytest.fixture(scope="module")
def theirs(toy, tmp_path_factory):
    """The toy corpus with a space for its D, a recogniser, and three language models."""
    home = tmp_path_factory.mktemp("theirs")
    for name in ("train.json", "dev.json", "train.txt", "dict.txt"):
        (home / name).write_text((toy / name).read_text().replace("D", "<space>"))
    (home / "words.txt").write_text(
        "".join(f"{w} {i}\n" for i, w in enumerate(["<unk>", *WORDS], 1))
    )
    (home / "sentences.txt").write_text("AB C\nA\nCC B A\nABC\nAAA BA\nCA\n")
    (home / "cmvn.yaml").write_text("process:\n  - {type: utterance_cmvn, norm_vars: true}\n")
    shared = {"backend": "pytorch", "ngpu": 0, "patience": 0, "report_interval_iters": 1}
    speech = data_of(home) | {"preprocess_conf": home / "cmvn.yaml", "batch_size": 5, "epochs": 6}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("chainer.training.extensions.plot_report._available", False)
        asr_train.main(flags(RNN | shared | speech | {"outdir": home / "asr"}))
    for name, text, dictionary, options in (
        ("words", "sentences.txt", "words.txt", {}),
        ("default", "train.txt", "dict.txt", {"layer": 2}),
        ("transformer", "train.txt", "dict.txt", {"model_module": "transformer", "att_unit": 8}),
    ):
        (home / name).mkdir()
        files = {"train_label": home / text, "valid_label": home / text, "dict": home / dictionary}
        small = {"layer": 1, "unit": 8, "epoch": 2, "batchsize": 3, "outdir": home / name}
        lm_train.main(flags(shared | files | small | options))
    return home


def data_of(home):
    files = {"train_json": home / "train.json", "valid_json": home / "dev.json"}
    return files | {"dict": home / "dict.txt", "num_save_attention": 0, "num_save_ctc": 0}


def assert_same_results(path, expected_path):
    found, expected = (
        [entry["output"][0] for entry in json.loads(file.read_text())["utts"].values()]
        for file in (path, expected_path)
    )
    assert len({output["rec_token"] for output in expected}) > 1
    assert [(output["rec_token"], output["score"]) for output in found] == [
        (output["rec_token"], pytest.approx(output["score"], abs=1e-3)) for output in expected
    ]


@pytest.mark.parametrize(
    "options",
    [
        {"api": "v1", "batchsize": 0, "word_rnnlm": "words/rnnlm.model.best"},
        {"api": "v1", "batchsize": 0, "rnnlm": "default/rnnlm.model.best", "ctc_weight": 0.3},
        {"api": "v2", "rnnlm": "transformer/rnnlm.model.best", "penalty": 0.5},
        {"api": "v2", "ctc_weight": 1.0},
    ],
    ids=["word-lm", "rnn-lm", "transformer-lm", "ctc"],
)
def test_their_models_decode_to_their_transcripts_and_scores(
    theirs, options, tmp_path, monkeypatch
):
    monkeypatch.chdir(theirs)
    search = {"beam_size": 4, "ctc_weight": 0.5, "lm_weight": 0.3, "backend": "pytorch"}
    argv = flags({"model": "asr/model.acc.best", "recog_json": "dev.json"} | search | options)
    asr_recog.main([*argv, f"--result-label={tmp_path / 'theirs'}"])
    run("asr-recog", *argv, f"--result-label={tmp_path / 'ours'}")
    assert_same_results(tmp_path / "ours", tmp_path / "theirs")


def test_their_snapshots_are_read_averaged_and_fine_tuned_but_not_resumed(
    theirs, tmp_path, no_plots, capsys
):
    snapshots = [theirs / "asr" / f"snapshot.ep.{epoch}" for epoch in (5, 6)]
    biases = [
        torch.load(path, weights_only=False)["model"]["dec.output.bias"] for path in snapshots
    ]
    assert torch.equal(load_asr(snapshots[1])[0].decoder.output.bias, biases[1])
    mean = theirs / "asr" / "model.last2.avg.best"
    run("average", "--snapshots", *snapshots, "--num", 2, "--out", mean)
    torch.testing.assert_close(load_asr(mean)[0].decoder.output.bias.data, sum(biases) / 2)

    options = RNN | data_of(theirs) | {"batch_size": 5, "epochs": 1, "threads": 1}
    argv = ["asr-train", *flags(options | {"preprocess_conf": theirs / "cmvn.yaml"})]
    run(*argv, "--outdir", tmp_path / "tuned", "--init", snapshots[1])
    run(*argv, "--outdir", tmp_path / "new")
    tuned, new = (read_log(tmp_path / name)[-1]["main/loss"] for name in ("tuned", "new"))
    assert tuned < 0.6 * new
    assert main([*argv, f"--outdir={tmp_path / 'resumed'}", f"--resume={snapshots[1]}"]) == 1
    assert "not a snapshot of asrkit's" in capsys.readouterr().err
