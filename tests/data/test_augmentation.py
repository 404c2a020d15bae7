"""Training with noise, reverberation and padding."""

import json
import shutil

import numpy as np
import pytest
import soundfile

import asrkit
from asrkit.data.corpus import SpeechCorpus
from asrkit.features.pipeline import FeaturePipeline
from asrkit.features.preprocess import Preprocess
from asrkit.formats.data_json import read_data_json
from asrkit.weights.files import load
from tests.helpers import assert_identical, run
from tests.sound import RATE, save_pretrained, say

pytestmark = pytest.mark.usefixtures("no_plots")


def corpus(shipped, *steps, teacher_view=None):
    front_end = FeaturePipeline.read(shipped / "fbank.conf", shipped / "cmvn.ark")
    preprocess = Preprocess.from_stored(steps, "here").for_input(front_end, None)
    return SpeechCorpus(read_data_json(shipped / "data.json"), preprocess, teacher_view)


def test_an_example_of_no_speech_has_no_transcript(shipped):
    plain = corpus(shipped).load(range(32))
    batch = corpus(shipped, {"type": "no_speech", "probability": 0.5}).load(range(32), [1])
    is_kept = (batch.features == plain.features).flatten(1).all(dim=1)
    assert 8 < is_kept.sum() < 24 and batch.features[~is_kept].max() < plain.features.max()
    assert batch.token_lengths.equal(plain.token_lengths * is_kept)
    assert batch.path_lengths.equal(plain.path_lengths * is_kept)


def test_a_teacher_hears_the_same_padding_and_no_noise(shipped):
    pad, noise = ({"type": name, "probability": 1} for name in ("pad", "noise"))
    no_speech = {"type": "no_speech", "probability": 0.5}
    batch = corpus(shipped, no_speech, pad, noise, teacher_view="aligned").load(range(8), [1])
    padded = corpus(shipped, pad, teacher_view="aligned").load(range(8), [1])
    assert batch.teacher_features.equal(padded.features) and batch.token_lengths.all()
    assert batch.feature_lengths.equal(batch.teacher_lengths)
    assert (batch.features > batch.teacher_features + 0.1).any()


@pytest.mark.parametrize("kind", ["dumped", "on the fly", "pretrained"])
def test_training_resumes_exactly_and_its_pack_needs_no_noises(
    toy, tones, shipped, tmp_path, capsys, kind
):
    (noises := tmp_path / "my noises").mkdir()
    soundfile.write(noises / "fan.wav", np.random.default_rng(0).normal(0, 0.1, RATE), RATE)
    steps = [{"type": name} for name in ("no_speech", "pad", "reverb")]
    steps.append({"type": "noise", "files": [str(noises)]})
    (conf := tmp_path / "noise.yaml").write_text(json.dumps({"process": steps}))
    options = {"train_json": tones / "sound.json", "dict": tones / "dict.txt"}
    if kind == "dumped":
        options = {"train_json": shipped / "data.json", "dict": shipped / "dict.txt"}
    if kind == "pretrained":
        pytest.importorskip("transformers")
        save_pretrained(tmp_path / "source")
        options |= {"model_module": "pretrained", "pretrained_model": tmp_path / "source"}
    else:
        options |= {"cmvn": shipped / "cmvn.ark", "fbank_conf": shipped / "fbank.conf"}
    options |= {"valid_json": options["train_json"], "mtlalpha": 1, "batch_size": 16}
    options |= {"keep_snapshots": 0}

    def end_of(name, **changes):
        run(*toy.asr_train(tmp_path / name, **options, **changes))
        return load(tmp_path / name / "snapshot.ep.2")["model"]

    whole, clean = end_of("whole", preprocess_conf=conf), end_of("clean")
    halfway = tmp_path / "whole" / "snapshot.ep.1"
    assert_identical(whole, end_of("resumed", preprocess_conf=conf, resume=halfway))
    assert any(not whole[name].equal(clean[name]) for name in whole)
    if kind == "dumped":
        assert "preprocessing has changed" not in capsys.readouterr().err
        shutil.copy(noises / "fan.wav", noises / "another.wav")
        end_of("changed", preprocess_conf=conf, resume=halfway)
        assert "preprocessing has changed" in capsys.readouterr().err

    shutil.rmtree(noises)
    conf.unlink()
    run("pack", pack := tmp_path / "model", "--model", tmp_path / "whole" / "model.loss.best")
    assert "my noises" not in (pack / "model.json").read_text()
    asrkit.Transcriber.load(pack).transcribe(say("A", np.random.default_rng(0)), RATE)
