"""A model of 8 kHz speech gets the same input from that speech at 16 kHz."""

import json

import numpy as np
import pytest
import soundfile
import yaml

import asrkit
from asrkit.formats.ark import read_matrix
from asrkit.formats.data_json import read_entries
from asrkit.formats.tables import read_table
from tests.helpers import run
from tests.sound import RATE, save_pretrained

pytestmark = pytest.mark.usefixtures("no_plots")


@pytest.fixture(scope="module")
def narrow(tones, tmp_path_factory):
    return tones.copy_through([8000], tmp_path_factory.mktemp("bandwidth") / "narrow")


def test_other_sets_get_the_training_sets_bandwidth(tones, narrow, tmp_path):
    def features(name, *words):
        run("fbank", *words, tmp_path / name)
        return read_matrix(next(iter(read_table(tmp_path / name / "feats.scp").values())))

    trained_on, wide = features("train", narrow), features("wide", tones.directory)
    limited = features("test", "--bandwidth-of", narrow, "--nj=2", tones.directory)
    assert np.abs(limited - trained_on).max() < 0.01 < 5 < np.abs(wide - trained_on).max()
    assert np.array_equal(features("up", "--bandwidth-of", tones.directory, narrow), trained_on)


@pytest.mark.parametrize("kind", ["dumped", "dumped with noise", "on the fly", "pretrained"])
def test_a_pack_brings_its_input_to_its_bandwidth(toy, tones, narrow, tmp_path, kind):
    listing, cmvn = tmp_path / "data.json", tmp_path / "cmvn.ark"
    run("fbank", narrow, tmp_path)
    run("cmvn", tmp_path / "feats.scp", cmvn)
    source, options, packing = ["--sound=true"], {"cmvn": cmvn}, []
    if "dumped" in kind:
        run("dump", tmp_path / "feats.scp", cmvn, tmp_path / "dump")
        source = ["--feat", tmp_path / "dump" / "feats.scp"]
        options |= {"bandwidth_of": narrow}
    if kind == "dumped":
        options, packing = {}, ["--cmvn", cmvn, "--data-dir", narrow]
    if kind == "pretrained":
        pytest.importorskip("transformers")
        save_pretrained(tmp_path / "source")
        options = {"model_module": "pretrained", "pretrained_model": tmp_path / "source"}
    run("data2json", *source, narrow, tones / "dict.txt", listing)
    options |= {"train_json": listing, "valid_json": listing, "dict": tones / "dict.txt"}
    run(*toy.asr_train(tmp_path, **options, mtlalpha=1, batch_size=32, epochs=1))
    weights = ["--model", tmp_path / "model.loss.best", "--ctc-weight=1", "--beam-size=1"]
    run("pack", tmp_path / "model", *weights, *packing)

    stored = json.loads((tmp_path / "model" / "model.json").read_text())[2]
    assert stored["bandwidth"] == 4000 and "bandwidth" in stored["requires"]
    transcriber, name = asrkit.Transcriber.load(tmp_path / "model"), "s0-00.wav"
    inputs = [transcriber.features(*soundfile.read(d / name)) for d in (narrow, tones)]
    assert np.allclose(*inputs, atol=0.01)
    if "dumped" in kind:
        trained_on = read_matrix(read_table(tmp_path / "dump" / "feats.scp")["s0-00"])
        assert np.abs(inputs[1] - trained_on).max() < 0.2  # the dump is compressed
        return
    scores = []
    for each in listing, tones / "sound.json":
        run("asr-recog", *weights, "--recog-json", each, "--result-label", tmp_path / "out.json")
        scores.append(read_entries(tmp_path / "out.json")["s0-00"]["output"][0]["score"])
    assert scores[0] == pytest.approx(scores[1], abs=1e-3)


def test_telephone_speech_gets_its_own_filterbanks_even_if_it_was_upsampled(
    tones, narrow, tmp_path
):
    def suggested(data):
        run("suggest", data, tmp_path / "conf")
        return yaml.safe_load((tmp_path / "conf" / "fbank.yaml").read_text())

    upsampled = tones.copy_through([8000, RATE], tmp_path / "upsampled")
    assert suggested(narrow)["sample-frequency"] == suggested(upsampled)["sample-frequency"] == 8000
    assert "sample-frequency" not in suggested(tones.directory)
