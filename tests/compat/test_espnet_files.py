"""ESPnet1's configs, dumps and models, where no ESPnet is installed."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from asrkit.bin.main import main
from asrkit.commands.catalog import load_command
from asrkit.commands.training.lm_train import LmOptimizerOptions
from asrkit.config import Settings
from asrkit.errors import UserError
from asrkit.families.description import load_asr
from asrkit.features.transforms import UtteranceCmvn
from asrkit.formats.vocabulary import Vocabulary
from asrkit.inference.loading import load_model
from asrkit.models.encoders.rnn import RnnEncoderOptions
from asrkit.weights import files
from asrkit.weights.transfer import TransferOptions, copy_initial_weights, freeze
from tests.helpers import BINS, ROOT, VOCABULARY, assert_identical, read_log, run
from tests.models.test_rnn import RNN, tiny_rnn

REQUIRED = {
    "asr-train": ["train-json", "valid-json", "dict", "outdir"],
    "lm-train": ["train-label", "valid-label", "dict", "outdir"],
    "asr-recog": ["recog-json", "result-label", "model"],
}


def test_every_config_of_its_recipes_is_taken_as_it_is(shared):
    paths = [p for p in (shared / "formats/espnet1_conf").rglob("*.yaml") if p.stem != "specaug"]
    taken = {}
    for path in paths:
        name = {"tr": "asr-train", "lm": "lm-train", "de": "asr-recog"}[path.name[:2]]
        argv = [f"--config={path}", *(f"--{k}=x" for k in REQUIRED[name])]
        taken[path.parent.name, path.stem], _ = load_command(name).parse(argv)
    assert len(taken) == 21
    assert taken["an4", "train_mtlalpha0.5"].get(RnnEncoderOptions).frame_steps == [1, 2, 2, 1, 1]
    assert taken["tuning", "train_rnn"].get(RnnEncoderOptions).frame_steps == [1] * 6
    assert taken["tuning", "lm_transformer"].get(LmOptimizerOptions).schedulers == "lr=cosine"


@pytest.mark.parametrize(
    ("name", "config", "message"),
    [
        (
            "asr-train",
            "model-module: espnet.nets.pytorch_backend.e2e_asr_transducer:E2E\netype: custom",
            "etype 'custom' is not supported",
        ),
        ("asr-train", "num-encs: 2\netype: [blstmp, vggblstm]", "'num-encs: 2' is not supported"),
        ("asr-train", "use-frontend: true\nuse-wpe: true", "'use-frontend: true' is not"),
        ("asr-train", "atype: coverage", "atype: 'coverage' is not supported"),
        ("asr-train", "backend: chainer", "backend: 'chainer' is not supported"),
        ("asr-train", "transformer-init: xavier_uniform", "not an option of the rnn model"),
        ("asr-train", "model-module: conformer\nzero-triu: true", "'zero-triu: true' is not"),
        ("lm-train", "schedulers: momentum=cosine", "'momentum=cosine' is not supported"),
        ("asr-recog", "streaming-mode: window", "'streaming-mode: window' is not supported"),
        ("asr-recog", "softmax-temperature: 2", "'softmax-temperature' is unknown"),
        ("asr-recog", "rnnlm: a\nword-rnnlm: b", "cannot be used together"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(tmp_path, capsys, name, config, message):
    (tmp_path / "conf.yaml").write_text(config)
    assert (
        main([name, f"--config={tmp_path}/conf.yaml", *(f"--{k}=x" for k in REQUIRED[name])]) == 1
    )
    assert message in capsys.readouterr().err


def test_its_dump_is_trained_on_and_decoded_as_it_is(shared, tmp_path, monkeypatch, no_plots):
    formats, data = shared / "formats", "test_data/data.1.json"
    monkeypatch.chdir(formats / "espnet1_dump")  # its paths are relative, as ESPnet1 reads them
    Vocabulary.of_units(["<space>", *map(chr, range(65, 91))]).write(tmp_path / "dict.txt")
    run(
        *("asr-train", "--config", formats / "espnet1_conf/yesno/train.yaml", "--threads", 1),
        *("--train-json", data, "--valid-json", data, "--dict", tmp_path / "dict.txt"),
        *("--outdir", tmp_path, "--epochs", 2, "--num-save-attention", 0, "--num-save-ctc", 0),
    )
    first, second = (record["validation/main/loss"] for record in read_log(tmp_path))
    assert second < first
    run(
        *("asr-recog", "--config", formats / "espnet1_conf/yesno/decode.yaml", "--batchsize", 13),
        *("--model", tmp_path / "model.acc.best", "--recog-json", data),
        *("--result-label", tmp_path / "result.json"),
    )
    assert len(json.loads((tmp_path / "result.json").read_text())["utts"]) == 13


@pytest.mark.slow
def test_its_conformer_decodes_an4_to_its_own_transcripts(shared, tmp_path):
    reference, data = shared / "reference/espnet1_conformer", tmp_path / "test"
    prepare = ROOT / "egs/an4/asr1/local/prepare_data.py"
    subprocess.run([sys.executable, prepare, shared / "corpora/an4", tmp_path, "full"], check=True)
    run("fbank", "--nj", 1, "--num-mel-bins", 80, "--dither", 0, data, tmp_path / "fbank")
    run("dump", "--nj", 1, tmp_path / "fbank/feats.scp", reference / "cmvn.ark", tmp_path / "dump")
    paths = data, reference / "dict.txt", tmp_path / "data.json"
    run("data2json", "--feat", tmp_path / "dump/feats.scp", *paths)
    run(
        *("asr-recog", "--model", reference / "model.val5.avg.best", "--batchsize", 16),
        *("--api", "v2", "--beam-size", 10, "--ctc-weight", 0.5),
        *("--recog-json", tmp_path / "data.json", "--result-label", tmp_path / "result.json"),
    )
    ours, theirs = (
        {
            (name, e["output"][0]["rec_text"])
            for name, e in json.loads(path.read_text())["utts"].items()
        }
        for path in (tmp_path / "result.json", reference / "test_result.json")
    )
    assert len(ours) == 130 and len(ours & theirs) >= 127


def espnet_names(model):
    weights = {}
    for name, value in model.state_dict().items():
        name = name.replace("encoder.", "enc.").replace("decoder.", "dec.")
        name = name.replace(".cells.", ".decoder.").replace(".attention.", ".att.0.")
        weights |= {name: value, name.replace("dec.att", "att"): value}
    return weights


@pytest.fixture
def snapshot(tmp_path):
    """An RNN model in the layout of ESPnet1's exp/, by a release that stored no model-module."""
    path = tmp_path / "exp/results/snapshot.ep.3"
    path.parent.mkdir(parents=True)
    trainer = {"updater/iteration": np.asarray(7), "_log": np.asarray("[]"), "x": np.float64(1)}
    torch.save({"trainer": trainer, "model": espnet_names(tiny_rnn()), "optimizer": {}}, path)
    describe(path)
    return path


def describe(snapshot, **changes):
    arguments = RNN | {"char_list": VOCABULARY.tokens, "lsm_type": "", "preprocess_conf": None}
    content = [BINS, len(VOCABULARY), arguments | changes]
    snapshot.with_name("model.json").write_text(json.dumps(content))


def test_its_model_is_read_and_can_be_stored_in_our_format(snapshot, tmp_path):
    (tmp_path / "conf").mkdir()
    (tmp_path / "conf/norm.yaml").write_text("process: [{type: utterance_cmvn}]")
    describe(snapshot, preprocess_conf="conf/norm.yaml")
    model, description = load_asr(snapshot)
    assert_identical(model.state_dict(), tiny_rnn().state_dict())
    assert description.preprocess.transforms == (UtteranceCmvn(),)
    description.write(tmp_path / "model.json", {})
    save_file(model.state_dict(), tmp_path / "model.safetensors")
    again, stored = load_asr(tmp_path / "model.safetensors")
    assert_identical(again.state_dict(), model.state_dict())
    assert (stored.config, stored.preprocess) == (description.config, description.preprocess)


def test_a_missing_preprocess_conf_is_refused_until_it_is_given(snapshot, tmp_path):
    describe(snapshot, preprocess_conf="conf/gone.yaml")
    with pytest.raises(UserError, match=r"conf/gone\.yaml, which is not there") as refusal:
        load_asr(snapshot)
    assert f"to {snapshot.with_name('gone.yaml')}" in str(refusal.value)
    (other := tmp_path / "other.yaml").write_text("process: [{type: utterance_cmvn}]")
    options = Settings.from_stored({"model": snapshot, "preprocess_conf": other}, "a test")
    given = load_model(options, torch.device("cpu"), for_audio=False).description
    assert given.preprocess.transforms == (UtteranceCmvn(),)
    snapshot.with_name("gone.yaml").write_text("process: []")
    assert load_asr(snapshot)[1].preprocess.transforms == ()


def test_a_branch_that_was_stored_but_never_trained_is_left_out(snapshot):
    describe(snapshot, mtlalpha=1.0)
    assert load_asr(snapshot)[0].decoder is None


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"backend": "chainer"}, "Chainer backend"),
        ({"num_encs": 2, "etype": ["blstmp", "blstmp"]}, "model.json: 'num-encs: 2'"),
        ({"atype": "location2d"}, "'location2d' is not supported"),
        ({"eunits": 9}, "another shape for encoder.enc.0.birnn0"),
        ({"atype": "add"}, "has unexpected .*att.0.loc_conv"),
    ],
)
def test_a_model_that_cannot_be_rebuilt_is_refused(snapshot, changes, message):
    describe(snapshot, **changes)
    with pytest.raises(UserError, match=message):
        load_asr(snapshot)


def test_modules_may_go_by_its_names(snapshot):
    model, source = tiny_rnn().requires_grad_(True), tiny_rnn().state_dict()
    for parameter in model.parameters():
        parameter.data += 1
    modules = {"enc_init_mods": ("enc.enc.",), "dec_init_mods": ("att.", "dec.embed.")}
    copy_initial_weights(model, TransferOptions(enc_init=snapshot, dec_init=snapshot, **modules))
    copied = {n.split(".")[1] for n, v in model.state_dict().items() if torch.equal(v, source[n])}
    assert copied == {"enc", "attention", "embed"}
    freeze(model, ["dec."])
    assert {n[:3] for n, p in model.named_parameters() if p.requires_grad} == {"enc", "ctc"}


class MakesADirectory:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_code_inside_a_snapshots_array_is_refused_and_not_run(snapshot, tmp_path):
    array = np.array([MakesADirectory(tmp_path / "ran")], dtype=object)
    torch.save({"trainer": {"x": array}, "model": {}, "optimizer": {}}, snapshot)
    with pytest.raises(UserError, match="pickled code is never run"):
        load_asr(snapshot)
    assert not (tmp_path / "ran").exists()


def test_arrays_are_skipped_only_in_its_snapshots(tmp_path):
    torch.save({"model": {}, "state": np.zeros(2)}, tmp_path / "other")
    with pytest.raises(UserError, match="more than tensors"):
        files.load(tmp_path / "other")
