"""Forks of ESPnet1's updater in our loop. in_espnet/ sets their arithmetic beside ESPnet1's."""

import json
import re
from pathlib import Path

import pytest
import torch

from asrkit.bin.main import main
from asrkit.compat import amp
from asrkit.compat.forks.loss_scaler import LossScaler
from asrkit.training.precision import Precision, PrecisionOptions
from asrkit.weights.files import load, load_weights
from tests.helpers import ROOT, TINY, assert_identical, read_log, run

pytestmark = pytest.mark.usefixtures("no_plots")
FORKS = Path(__file__).with_name("forks.py")
OWN_MODEL = dict.fromkeys(TINY) | {"model_module": f"{FORKS}:AsrAndTts"}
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


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("MeanTeacher", {}, "the iterator 'sub'. Give --unlabeled-json"),
        ("TwoOptimisers", OWN_MODEL | {"tts_opt_mods": "ttz"}, "no module 'ttz'"),
        ("Standard", OWN_MODEL | {"model_module": f"{FORKS}:FourInputs"}, "validation_loss"),
        ("Infinite", {"grad_clip": 1}, "left encoder.embed.conv.0.weight not finite"),
        ("Idle", {}, "neither takes a batch nor steps"),
        ("Demanding", {}, "no option gives its mystery"),
    ],
)
def test_what_a_fork_lacks_or_breaks_is_named(toy, tmp_path, capsys, name, options, message):
    assert main(toy.asr_train(tmp_path, updater=f"{FORKS}:{name}", **options)) == 1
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
