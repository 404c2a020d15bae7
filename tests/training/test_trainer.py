"""When the loop validates, saves, prunes and stops."""

import pytest
import torch

from asrkit.bin.main import main
from asrkit.training.optimizer import Optimizer
from asrkit.weights.files import load, load_weights
from tests.helpers import assert_identical, read_log, run

pytestmark = pytest.mark.usefixtures("no_plots")


@pytest.fixture
def accuracy_by_epoch(monkeypatch):
    """Makes validation give these accuracies, and losses that rank the epochs alike."""

    def script(*accuracies):
        def validate(updater, _stream):
            return {"acc": accuracies[updater.epoch - 1], "loss": 1 - accuracies[updater.epoch - 1]}

        monkeypatch.setattr("asrkit.training.trainer.validate", validate)

    return script


def snapshots(outdir):
    return {path.name.removeprefix("snapshot.") for path in outdir.glob("snapshot.*")}


def test_a_run_leaves_espnets_files(trained):
    outdir, last = trained / "asr", read_log(trained / "asr")[-1]
    for name in (
        "model.json",
        "model.acc.best",
        "model.loss.best",
        "loss.png",
        "acc.png",
        "cer.png",
    ):
        assert (outdir / name).stat().st_size > 100
    assert list(outdir.glob("att_ws/*.ep.25.png")) and list(outdir.glob("ctc_prob/*.ep.25.png"))
    measures = {
        f"{part}main/{key}"
        for part in ("", "validation/")
        for key in ("loss", "loss_ctc", "loss_att", "acc")
    }
    assert last.keys() >= measures | {
        "elapsed_time",
        "lr",
        "loss_scale",
        "skipped",
        "main/grad_norm",
    }
    assert (last["epoch"], last["iteration"]) == (25, 150)
    assert last["validation/main/cer_ctc"] < 0.1 and last["validation/main/cer"] < 0.5


def test_a_run_without_one_update_is_not_complete(toy, tmp_path, capsys):
    (tmp_path / "nan.py").write_text(
        "import asrkit\n"
        "class Poisoned(asrkit.HybridObjective):\n"
        "    def before_first_update(self, batch):\n"
        "        next(self.parameters()).register_hook(lambda grad: grad * float('nan'))\n"
    )
    command = toy.asr_train(tmp_path, epochs=1, objective=f"{tmp_path}/nan.py:Poisoned")
    for resume in ("", "auto"):
        assert main([*command, f"--resume={resume}"]) == 1
        said = capsys.readouterr().err
        assert "all 6 windows were skipped" in said and "complete" not in said


def test_tensorboard_gets_the_log(trained):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    scalars = events.EventAccumulator(str(trained / "board")).Reload().Scalars("main/loss")
    expected = [record["main/loss"] for record in read_log(trained / "asr")]
    assert [scalar.value for scalar in scalars] == pytest.approx(expected)


def test_progress_says_how_long_is_left(toy, tmp_path, capsys):
    run(*toy.asr_train(tmp_path))
    lines = [line for line in capsys.readouterr().err.splitlines() if " left " in line]
    assert lines[0].startswith(" 50%") and lines[1].startswith("100%  0:00:00 left")


def test_patience_stops_the_run_and_the_best_model_is_kept(toy, tmp_path, accuracy_by_epoch):
    accuracy_by_epoch(0.1, 0.5, 0.4, 0.5, 0.9)
    argv = toy.asr_train(tmp_path, epochs=5, patience=2, resume="auto")
    for _ in range(2):  # a resumed run knows that it is over
        run(*argv)
        assert read_log(tmp_path)[-1]["epoch"] == 4
    assert_identical(load(tmp_path / "model.acc.best"), load_weights(tmp_path / "snapshot.ep.2"))


def test_max_updates_and_the_save_interval(toy, tmp_path):
    run(*toy.asr_train(tmp_path, epochs=9, max_updates=9, save_interval_iters=4))
    assert snapshots(tmp_path) == {"iter.4", "ep.1", "iter.8", "iter.9"}
    assert "validation/main/acc" in read_log(tmp_path)[-1]


def test_pruning_spares_what_averaging_needs(toy, tmp_path, accuracy_by_epoch, capsys):
    accuracy_by_epoch(0.1, 0.9, 0.3, 0.8, 0.2, 0.2, 0.2)
    run(*toy.asr_train(tmp_path, epochs=7, n_average=2, keep_snapshots=1))
    assert snapshots(tmp_path) == {"ep.2", "ep.4", "ep.6", "ep.7"}

    average = [
        "average",
        "--snapshots",
        *map(str, tmp_path.glob("snapshot.ep.*")),
        f"--out={tmp_path}/mean",
    ]
    for log, epochs in ((tmp_path / "log", (2, 4)), ("", (6, 7))):
        run(*average, "--num=2", f"--log={log}")
        one, other = (load_weights(tmp_path / f"snapshot.ep.{epoch}") for epoch in epochs)
        torch.testing.assert_close(
            load(tmp_path / "mean"), {k: (one[k] + other[k]) / 2 for k in one}
        )
    assert main([*average, "--num=3", f"--log={tmp_path}/log"]) == 1
    assert "snapshot.ep.3, which were pruned" in capsys.readouterr().err
    assert main([*average, "--num=3"]) == 1
    assert "snapshot.ep.5, which were pruned" in capsys.readouterr().err


def test_a_snapshot_from_elsewhere_brings_its_history_and_mixes_with_no_other(
    toy, tmp_path, accuracy_by_epoch
):
    accuracy_by_epoch(0.9, 0.1, 0.2)
    source, target = tmp_path / "source", tmp_path / "target"
    run(*toy.asr_train(source))
    run(*toy.asr_train(target, seed=2))
    others = load_weights(target / "snapshot.ep.1")
    run(*toy.asr_train(target, epochs=3, resume=source / "snapshot.ep.2"))
    assert_identical(load(target / "model.acc.best"), load_weights(source / "snapshot.ep.1"))
    assert_identical(load_weights(target / "earlier.1" / "snapshot.ep.1"), others)


def test_adadelta_decays_eps_and_goes_back_to_the_best_weights(
    toy, tmp_path, accuracy_by_epoch, monkeypatch
):
    accuracy_by_epoch(0.5, 0.4, 0.6)
    seen, step = {}, Optimizer.step

    def note(optimizer):
        weights = [parameter.detach().clone() for parameter in optimizer.parameters]
        seen[optimizer.steps] = optimizer.param_groups[0]["eps"], weights
        step(optimizer)

    monkeypatch.setattr(Optimizer, "step", note)
    run(*toy.asr_train(tmp_path, epochs=3, opt="adadelta", lr=None))
    assert (seen[6][0], seen[12][0]) == (1e-8, pytest.approx(1e-10, abs=0))
    assert_identical(seen[12][1], seen[6][1])

    unbroken = load_weights(tmp_path / "snapshot.ep.3")
    run(
        *toy.asr_train(
            tmp_path, epochs=3, opt="adadelta", lr=None, resume=tmp_path / "snapshot.ep.2"
        )
    )
    assert_identical(load_weights(tmp_path / "snapshot.ep.3"), unbroken)
