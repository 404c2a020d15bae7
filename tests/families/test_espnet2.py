"""ESPnet2's models with no ESPnet. tests/compat/in_espnet sets their results beside its own."""

import json
import os

import pytest
import torch

from asrkit import Transcriber, UserError
from asrkit.formats.tables import read_table
from asrkit.weights.files import load_weights
from tests.espnet2 import TOKENS, save_espnet2
from tests.helpers import run


def test_a_pack_an_experiment_and_its_weights_are_one_model(tones, tmp_path):
    names = save_espnet2(tmp_path), tmp_path / "exp/a", tmp_path / "exp/a/valid.acc.ave.pth"
    models = (Transcriber.load(name, search="greedy") for name in names)
    said = {model.transcribe(tones.audio("s0-00")).text for model in models}
    assert len(said) == 1 and {*said.pop()} & {*"ABC"}


@pytest.mark.slow
@pytest.mark.usefixtures("no_plots")
def test_it_labels_is_tuned_with_a_new_letter_is_packed_and_exports(tones, tmp_path):
    model, sound = save_espnet2(tmp_path / "theirs"), tones / "sound.json"
    run("label", "--model", model, "--beam-size=2", tones.directory, tmp_path / "labels")
    assert "<space>" not in "".join(read_table(tmp_path / "labels/text").values())
    run(
        *("asr-train", "--model-module=pretrained", "--pretrained-model", model, "--epochs=1"),
        *("--train-json", sound, "--valid-json", sound, "--dict", tones / "dict.txt"),
        *("--opt=adam", "--lr=1e-4", "--batch-size=8", "--outdir", tmp_path / "tuned"),
    )
    settings = json.loads((tmp_path / "tuned/model.json").read_text())[2]
    assert settings["char_list"] == [*TOKENS[:-1], "D", "<eos>"] and settings["mtlalpha"] == 0.3
    before = load_weights(model / "exp/a/valid.acc.ave.pth")["decoder.output_layer.weight"]
    after = load_weights(weights := tmp_path / "tuned/model.loss.best")[
        "decoder.output_layer.weight"
    ]
    assert 0 < (after[[0, 1, 2, 3, 4, 5, 7]] - before).abs().max() < 1e-3
    run("pack", tmp_path / "pack", "--model", weights, "--beam-size=2", "--ctc-weight=0.5")
    model.rename(tmp_path / "gone")
    assert Transcriber.load(tmp_path / "pack").transcribe(tones.audio("s0-00")).words
    for source in ("pack", "gone"):  # which checks the graph against torch
        run("export", "--waveforms", "--model", tmp_path / source, tmp_path / f"{source}.onnx")


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"encoder": "branchformer"}, "encoder: 'branchformer'"),
        ({"frontend": "s3prl"}, "frontend: 's3prl'"),
        ({"decoder": "transducer"}, "decoder: 'transducer'"),
        ({"preencoder": "linear"}, "preencoder: 'linear'"),
        ({"token_type": "phn"}, "token_type: 'phn'"),
        ({"encoder_conf": {"concat_after": True}}, "encoder_conf.concat_after: True"),
        ({"encoder_conf": {"input_layer": "conv2d2"}}, "'conv2d2' is not supported"),
        ({"encoder_conf": {"of_a_fork": 1}}, "encoder_conf.of_a_fork"),
        ({"encoder_conf": {"num_blocks": 10**9}}, "at most 1,000"),
        ({"token_list": "tokens.txt"}, "token_list"),
    ],
)
def test_what_we_lack_is_refused_by_name(tmp_path, changes, named):
    with pytest.raises(UserError, match=named):
        Transcriber.load(save_espnet2(tmp_path, **changes))


def test_no_code_runs_and_nothing_outside_is_read(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"ctc": Payload()}, save_espnet2(tmp_path / "a") / "exp/a/valid.acc.ave.pth")
    tag = f"encoder: !!python/object/apply:os.mkdir ['{tmp_path}/ran']"
    (save_espnet2(tmp_path / "b") / "exp/a/config.yaml").write_text(tag)
    meta = save_espnet2(tmp_path / "c") / "meta.yaml"
    meta.write_text(meta.read_text().replace("exp/", "../b/exp/"))
    for name, cause in {"a": "pickled code", "b": "not plain YAML", "c": "names no"}.items():
        with pytest.raises(UserError, match=cause):
            Transcriber.load(tmp_path / name)
    assert not (tmp_path / "ran").exists()
