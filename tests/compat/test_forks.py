"""Forks of ESPnet1's updater in our loop. in_espnet/ sets their arithmetic beside ESPnet1's."""

import json
import re
from argparse import Namespace
from itertools import groupby
from pathlib import Path

import kaldiio
import numpy as np
import pytest
import torch

from asrkit.bin.main import main
from asrkit.compat import amp
from asrkit.compat.forks.loss_scaler import LossScaler
from asrkit.formats.ark import read_matrix
from asrkit.formats.data_json import read_data_json
from asrkit.formats.tables import read_table
from asrkit.training.precision import Precision, PrecisionOptions
from asrkit.weights.files import load, load_weights
from tests.compat.forks import Synthesiser
from tests.helpers import BINS, DEVICES, ROOT, TINY, VOCABULARY, assert_identical, read_log, run

pytestmark = pytest.mark.usefixtures("no_plots")
FORKS = Path(__file__).with_name("forks.py")
OWN_MODEL = dict.fromkeys(TINY) | {"model_module": f"{FORKS}:AsrAndTts"}
WITH_TEACHER = OWN_MODEL | {"model_module": f"{FORKS}:WithTeacher", "train_script": FORKS}
WITH_TEACHER["updater"] = f"{FORKS}:TeacherInTheModel"
BATCHES = 6  # in an epoch


def assert_resumes_exactly(toy, directory, **options):
    """From the end of the first epoch. Returns the unbroken run's log."""
    run(*toy.asr_train(directory / "whole", **options))
    run(*toy.asr_train(directory / "rest", **options, resume=directory / "whole/snapshot.ep.1"))
    whole, rest = (load(directory / name / "snapshot.ep.2") for name in ("whole", "rest"))
    for part in ("objective", "updater"):
        assert_identical(whole[part], rest[part])
    return read_log(directory / "whole")


@pytest.mark.parametrize(
    ("name", "accum_grad", "noise", "updates"),
    [
        ("OpenWindow", 1, False, [6, 12]),
        ("OpenWindow", 4, True, [1, 3]),
        ("Standard", 4, True, [2, 4]),
    ],
)
def test_only_real_steps_count_and_resuming_is_exact(
    toy, tmp_path, name, accum_grad, noise, updates
):
    options = {"accum_grad": accum_grad, "grad_noise": noise, "dropout_rate": 0.1}
    options |= {"opt": "noam", "lr": None, "transformer_warmup_steps": 100, "transformer_lr": 4}
    log = assert_resumes_exactly(toy, tmp_path, updater=f"{FORKS}:{name}", **options)
    assert [record["iteration"] for record in log] == updates
    assert [record["lr"] for record in log] == pytest.approx([n / 1000 for n in updates])
    assert {"main/loss", "main/loss_ctc", "validation/main/acc"} <= log[-1].keys()


def test_without_accumulation_a_fork_makes_our_own_updates(toy, tmp_path):
    options = {"train_dtype": "float64", "max_updates": 4, "opt": "sgd"}
    run(*toy.asr_train(tmp_path / "ours", **options))
    run(*toy.asr_train(tmp_path / "fork", **options, updater=f"{FORKS}:OpenWindow"))
    ours, forks = (load_weights(tmp_path / name / "snapshot.iter.4") for name in ("ours", "fork"))
    torch.testing.assert_close(ours, forks, rtol=0, atol=1e-12)


@pytest.mark.parametrize("level", ["O1", "O2"])
def test_an_overflow_halves_the_scale_and_skips_the_next_step(toy, tmp_path, monkeypatch, level):
    monkeypatch.setattr(Precision, "INITIAL_SCALE", 64.0)
    options = {"updater": f"{FORKS}:Overflowing", "train_dtype": level, "accum_grad": 4}
    first, last = assert_resumes_exactly(toy, tmp_path, **options, batch_size=4, mtlalpha=1)
    assert (first["loss_scale"], first["skipped"], first["iteration"]) == (32, 0, 1)
    assert last["loss_scale"] == 32 and last["skipped"] >= 1


def test_scale_loss_leaves_unscaled_sums_that_fp16_could_not_hold():
    precision = Precision(PrecisionOptions(train_dtype="O2"), torch.device("cpu"))
    weight, skips = torch.nn.Parameter(torch.ones(2).half()), []
    optimizer = torch.optim.SGD([weight], lr=1)

    def backward(size):
        with amp.scale_loss(weight.float().sum() * size, optimizer) as scaled:
            scaled.backward()
        return weight.grad.tolist()

    with LossScaler(precision, "O2", torch.device("cpu"), lambda: skips.append(1)).in_charge():
        assert [backward(2**-27), backward(2**-27)] == [[2**-27] * 2, [2**-26] * 2]
        backward(4)
        optimizer.step()
        assert (weight.tolist(), skips) == ([1, 1], [1])
        assert amp.state_dict() == {"loss_scaler0": {"loss_scale": 2**15, "unskipped": 0}}
        optimizer.zero_grad()
        backward(0.5)
        optimizer.step()
        assert weight.tolist() == [0.5, 0.5]


def test_a_window_that_the_fork_drops_is_counted_and_kept_out_of_the_log(toy, tmp_path):
    run(*toy.asr_train(tmp_path, updater=f"{FORKS}:NotANumber", epochs=1))
    (record,) = read_log(tmp_path)
    assert (record["iteration"], record["skipped"]) == (BATCHES - 1, 1)


def test_a_teacher_a_sub_stream_and_an_own_learning_rate_resume_exactly(toy, tmp_path):
    entries = json.loads((toy / "dev.json").read_text())
    for entry in entries["utts"].values():
        del entry["output"]
    (tmp_path / "sub.json").write_text(json.dumps(entries))
    options = {"updater": f"{FORKS}:MeanTeacher", "unlabeled_json": tmp_path / "sub.json"}
    _, last = assert_resumes_exactly(toy, tmp_path, **options)
    assert last["main/consistency"] > 0 and last["lr"] == pytest.approx(0.01 / (2 * BATCHES))


def test_an_own_model_with_a_second_optimiser_needs_no_espnet(toy, tmp_path):
    options = {"updater": f"{FORKS}:TwoOptimisers", "tts_lr": 0.2, "tts_weight": 2, "lr": 0.1}
    first, last = assert_resumes_exactly(toy, tmp_path, **OWN_MODEL, **options)
    assert (last["iteration"], last["lr_tts_opt"]) == (2 * BATCHES, 0.2)
    for key in ("main/loss_tts", "validation/main/loss"):
        assert last[key] < 0.6 * first[key]


@pytest.mark.parametrize("model", ["WithTeacher", "WithSilentReporter"])
def test_the_mean_teachers_style_trains_reports_resumes_and_decodes(toy, tmp_path, capsys, model):
    options = WITH_TEACHER | {"model_module": f"{FORKS}:{model}", "verbose": 1, "lr": 0.2}
    options |= {"unlabeled_json": toy / "dev.json", "teacher_decay": 0.5, "opt": "rmsprop"}
    first, last = assert_resumes_exactly(toy, tmp_path, **options)
    for key in ("main/loss_ce", "validation/main/loss_ce"):
        assert last[key] < first[key]
    said = capsys.readouterr().err
    assert said.count("the teacher keeps 0.5\n") == 3 * BATCHES
    assert said.count("training is complete") == 2
    found = recognized(toy, tmp_path / "whole", model)
    weights = load_weights(tmp_path / "whole/model.loss.best")
    for each in read_data_json(toy / "dev.json"):
        logits = read_matrix(each.features) @ weights["enc.weight"].numpy().T
        path = [token for token, _ in groupby((logits + weights["enc.bias"].numpy()).argmax(1))]
        expected = [token for token in path if 0 < token < VOCABULARY.end]
        assert [*map(int, found[each.id]["rec_tokenid"].split()[:-1])] == expected


def recognized(toy, directory, model, *more):
    files = "--recog-json", toy / "dev.json", "--result-label", directory / "result.json"
    weights = "--model", directory / "model.loss.best", "--model-module", f"{FORKS}:{model}"
    run("asr-recog", *weights, *files, *more)
    entries = json.loads((directory / "result.json").read_text())["utts"]
    return {name: entry["output"][0] for name, entry in entries.items()}


def test_recognize_gets_the_options_and_the_language_model(toy, trained, tmp_path, capsys):
    run(*toy.asr_train(tmp_path, **WITH_TEACHER, unlabeled_json=toy / "dev.json", epochs=1))
    assert "teacher keeps" not in capsys.readouterr().err
    lm = "--rnnlm", trained / "lm/rnnlm.model.best", "--beam-size", 5
    for found in recognized(toy, tmp_path, "WithHypotheses", *lm).values():
        assert (found["rec_token"], found["score"]) == ("B D <eos>", pytest.approx(1))


def test_a_scripts_flags_reach_the_updater_of_one_of_our_models(toy, tmp_path):
    options = {"updater": f"{FORKS}:ReportsItsFlag", "train_script": FORKS, "teacher_decay": 0.25}
    run(*toy.asr_train(tmp_path, **options, epochs=1))
    assert read_log(tmp_path)[0]["main/decay"] == 0.25


@pytest.mark.parametrize("device", DEVICES)
def test_the_cycles_style_gets_raw_batches_speaker_vectors_and_a_second_model(
    toy, tmp_path, device
):
    entries = json.loads((toy / "dev.json").read_text())
    frames = {name: entry["input"][0]["shape"][0] for name, entry in entries["utts"].items()}
    vectors = {name: np.float32([length, 1, 2]) for name, length in frames.items()}
    kaldiio.save_ark(f"{tmp_path}/xvector.ark", vectors, scp=f"{tmp_path}/xvector.scp")
    for name, place in read_table(tmp_path / "xvector.scp").items():
        entries["utts"][name]["input"].append({"feat": place, "name": "input2", "shape": [3]})
    (tmp_path / "unpaired.json").write_text(json.dumps(entries))
    start = Synthesiser(len(VOCABULARY), BINS, Namespace(spk_embed_dim=3)).state_dict()
    torch.save(start, tmp_path / "tts.best")
    (tmp_path / "model.json").write_text(json.dumps([len(VOCABULARY), BINS, {"spk_embed_dim": 3}]))
    sets = {"train-json": [str(toy / "train.json"), str(tmp_path / "unpaired.json")]}
    (tmp_path / "sets.yaml").write_text(json.dumps(sets))
    options = OWN_MODEL | {"model_module": f"{FORKS}:FirstToken", "updater": f"{FORKS}:Cycle"}
    options |= {"tts_init": tmp_path / "tts.best", "tts_model_module": f"{FORKS}:Synthesiser"}
    options |= {"train_json": None, "config": tmp_path / "sets.yaml", "ngpu": int(device == "cuda")}
    # Batches of three utterances would pass for unpaired ones, if they came as tensors.
    _, last = assert_resumes_exactly(toy, tmp_path, **options, batch_size=3, tts_opt="adadelta")
    assert last["main/unpaired"] == 3 / (9 + 3) and last["main/tts_loss_ce"] > 0
    snapshot = load(tmp_path / "whole/snapshot.ep.2")
    steps = [snapshot["updater"][f"optimizer/{name}"]["steps"] for name in ("main", "tts_opt")]
    assert steps == [2 * 12, 2 * 3] and last["lr_tts_opt"] == 1
    for name, weight in snapshot["tts"].items():
        assert 0 < (weight - start[name]).abs().max() < 0.1


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("MeanTeacher", {}, "the iterator 'sub'. Give --unlabeled-json"),
        ("TwoOptimisers", OWN_MODEL | {"tts_opt_mods": "ttz"}, "no module 'ttz'"),
        ("Standard", OWN_MODEL | {"model_module": f"{FORKS}:FourInputs"}, "validation_loss"),
        ("Infinite", {"grad_clip": 1}, "left encoder.embed.conv.0.weight not finite"),
        ("", WITH_TEACHER | {"patience": 3}, "from validation/main/loss, validation/main/loss_"),
        ("", WITH_TEACHER | {"train_script": None}, "no option gives the fork's 'teacher_decay'"),
        ("", WITH_TEACHER | {"unlabel_train_json": "a"}, "train() reads --unlabel-train-json"),
        ("Idle", {}, "neither takes a batch nor steps"),
        ("Demanding", {}, "no option gives its mystery"),
    ],
)
def test_what_a_fork_lacks_or_breaks_is_named(toy, tmp_path, capsys, name, options, message):
    assert main(toy.asr_train(tmp_path, **{"updater": f"{FORKS}:{name}"} | options)) == 1
    assert message in capsys.readouterr().err
    assert not any(tmp_path.glob("snapshot.*"))


@pytest.mark.parametrize(
    ("name", "level"), [("plain", "float32"), ("with_apex", "float32"), ("with_apex", "O2")]
)
def test_real_forks_run_with_only_their_imports_changed(shared, toy, tmp_path, name, level):
    options = {"updater": f"{shared}/forks/{name}.py:Fork", "accum_grad": 4, "train_dtype": level}
    log = assert_resumes_exactly(toy, tmp_path, **options, grad_noise=True, loss_scale=8)
    assert log[-1]["iteration"] == (3 if name == "plain" else 4)


def test_the_fork_in_the_docs_runs_on_our_models(toy, tmp_path):
    page = (ROOT / "docs" / "migration.md").read_text(encoding="utf-8")
    imports = "import math\nfrom torch.nn.utils import clip_grad_norm_\n"
    imports += "from asrkit.compat.espnet1 import CustomUpdater\n"
    body = re.search(r"```python\n(class Fork.*?)```", page, re.DOTALL)[1]
    (tmp_path / "fork.py").write_text(imports + body)
    run(*toy.asr_train(tmp_path, updater=f"{tmp_path}/fork.py:Fork"))
    first, last = read_log(tmp_path)
    assert last["iteration"] == 2 * BATCHES and last["main/loss"] < first["main/loss"]
