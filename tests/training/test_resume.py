"""Training is impossible to lose: resuming, kills, signals, full disks and rival runs."""

import os
import pickle
import random
import signal
import time
from functools import partial

import pytest
import torch

from asrkit.bin.main import main
from asrkit.errors import INTERRUPTED
from asrkit.weights.files import load
from tests.helpers import (
    EXAMPLES,
    assert_identical,
    cycle_options,
    read_log,
    run,
    start_process,
    wait_for,
)
from tests.stacks import STACKS, stack_options

pytestmark = pytest.mark.usefixtures("no_plots")


def everything_random(toy):
    options = {"dropout_rate": 0.1, "preprocess_conf": toy / "augment.yaml", "accum_grad": 2}
    return options | {"grad_noise": True, "grad_noise_eta": 0.01, "cnn_module_norm": "batch"}


def assert_same_end(first, second, name):
    ends = [load(outdir / name) for outdir in (first, second)]
    for part in ("objective", "updater", "generators"):
        assert_identical(ends[0][part], ends[1][part])


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"n_iter_processes": 2, "sortagrad": 1},
        {"train_dtype": "O1"},
        {"train_dtype": "O2"},
        {"train_dtype": "O3"},
        {"opt": "muon", "adim": 32, "lr_schedule": "cosine"},
        {"transformer_init": "adaptive-profiling", "transformer_normalize_before": False},
        {"objective": f"{EXAMPLES}/confidence_penalty.py:ConfidencePenalty"},
        {"objective": f"{EXAMPLES}/domain_adversarial.py:DomainAdversarial", "critic_start": 2},
        {"updater": f"{EXAMPLES}/classic_updater.py:ClassicUpdater"},
        {"objective": "cr_ctc", "cr_ctc_warmup_updates": 5},
        {"objective": "mean_teacher", "consistency_rampup_starts": 0.2},
        {"objective": "ict"},
        {"objective": "pseudo_label", "ema_half_life": 3, "pseudo_label_balance": 0.1},
        {"cycle_sampler": "ctc", "train_dtype": "O2"},
        {"cycle_sampler": "attention", "objective": "pseudo_label"},
        "lm",
        "monotonic",
        "tacotron2",
    ],
    ids=lambda changes: (
        changes
        if isinstance(changes, str)
        else "-".join(str(value).rsplit(":")[-1] for value in changes.values())
    ),
)
def test_a_resumed_run_equals_an_unbroken_one(toy, trained, synthesisers, tmp_path, changes):
    if isinstance(changes, str):
        command = toy.lm_train if changes == "lm" else partial(toy.tts_train, name=changes)
        options = {"accum_grad": 2, "grad_noise": True, "epoch": 2}
    else:
        command, options = toy.asr_train, everything_random(toy) | changes
    if options.get("objective") in ("mean_teacher", "ict", "pseudo_label"):
        options |= {"unlabeled_json": toy / "dev.json", "cnn_module_norm": "layer"}
        options |= {"init": trained / "asr" / "model.loss.best", "unlabeled_batch_size": 2}
    if options.get("objective") == "pseudo_label":
        options["pseudo_label_lm"] = trained / "lm" / "rnnlm.model.best"
    if "cycle_sampler" in options:
        options |= cycle_options(toy, trained, synthesisers)
    if "critic_start" in options:
        options["target_json"] = toy / "dev.json"
    assert_resumes_exactly(command, options, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("name", STACKS)
def test_so_it_is_with_stacks_and_the_examples(toy, request, tmp_path, name):
    options = everything_random(toy) | stack_options(name, request) | {"batch_size": 8}
    assert_resumes_exactly(toy.asr_train, options, tmp_path)


def assert_resumes_exactly(command, options, tmp_path):
    options |= {"save_interval_iters": 1, "keep_snapshots": 0}
    run(*command(tmp_path / "whole", **options))
    first = min((tmp_path / "whole").glob("snapshot.iter.*"), key=lambda p: int(p.suffix[1:]))
    run(*command(tmp_path / "resumed", resume=first, **options))
    assert_same_end(tmp_path / "whole", tmp_path / "resumed", "snapshot.ep.2")
    logs = [read_log(tmp_path / name) for name in ("whole", "resumed")]
    assert_identical(*([record | {"elapsed_time": 0} for record in log] for log in logs))


@pytest.mark.slow
def test_runs_killed_at_random_moments_end_like_an_unbroken_one(toy, tmp_path):
    options = everything_random(toy) | {"epochs": 16, "save_interval_iters": 2, "resume": "auto"}
    run(*toy.asr_train(tmp_path / "whole", **options))
    outdir, rng = tmp_path / "killed", random.Random(0)
    argv = toy.asr_train(outdir, n_iter_processes=1, **options)
    for epoch in (1, 3, 5, 7):
        process = start_process(argv, tmp_path / "stderr")
        wait_for(lambda epoch=epoch: (outdir / f"snapshot.ep.{epoch}").exists())
        time.sleep(rng.uniform(0, 0.15))
        os.killpg(process.pid, signal.SIGKILL)
        process.join()
        assert process.exitcode == -signal.SIGKILL
    run(*argv)
    assert_same_end(tmp_path / "whole", outdir, "snapshot.ep.16")
    assert_identical(*(load(each / "model.acc.best") for each in (outdir, tmp_path / "whole")))
    assert not list(outdir.glob(".*.partial"))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGINT])
def test_a_signal_finishes_the_window_saves_and_exits(toy, tmp_path, number):
    options = everything_random(toy) | {"epochs": 1000, "batch_size": 1, "n_iter_processes": 1}
    outdir = tmp_path / "stopped"
    process = start_process(
        toy.asr_train(outdir, report_interval_iters=1, **options), tmp_path / "stderr"
    )
    wait_for((outdir / "log").exists)
    os.killpg(process.pid, number)  # its worker too, as a scheduler or a terminal would
    process.join(60)
    assert process.exitcode == INTERRUPTED
    assert "continue with --resume auto" in (tmp_path / "stderr").read_text()

    reached = read_log(outdir)[-1]
    saved = [load(path)["updater"]["updates"] for path in outdir.glob("snapshot.*")]
    assert max(saved) == reached["iteration"]
    options["epochs"] = reached["epoch"] + 1
    run(*toy.asr_train(outdir, resume="auto", **options))
    run(*toy.asr_train(tmp_path / "whole", **options))
    assert_same_end(tmp_path / "whole", outdir, f"snapshot.ep.{options['epochs']}")


@pytest.mark.parametrize("damage", ["cut", "flipped", "empty"])
def test_auto_passes_over_a_damaged_snapshot(toy, tmp_path, capsys, damage):
    argv = toy.asr_train(tmp_path, epochs=3, resume="auto")  # with nothing there, it starts afresh
    run(*argv)
    newest = tmp_path / "snapshot.ep.3"
    expected, content = load(newest), bytearray(newest.read_bytes())
    content[content.index(expected["model"]["ctc.ctc_lo.weight"].numpy().tobytes())] ^= 1
    newest.write_bytes({"cut": content[:5000], "flipped": content, "empty": b""}[damage])
    run(*argv)
    said = capsys.readouterr().err
    assert "snapshot.ep.3: is damaged" in said and "snapshot.ep.2, after 12 updates" in said
    assert_identical(load(newest)["model"], expected["model"])


def test_changed_settings_are_named_and_take_effect(toy, tmp_path, capsys):
    (conf := tmp_path / "augment.yaml").write_text("process: [{type: time_mask, T: 3}]")
    run(*toy.asr_train(tmp_path, epochs=1, preprocess_conf=conf))
    conf.write_text("process: [{type: time_mask, T: 4}]")
    run(
        *toy.asr_train(
            tmp_path, epochs=2, lr=0.5, batch_size=9, preprocess_conf=conf, resume="auto"
        )
    )
    said = capsys.readouterr().err
    assert (
        "lr has changed from 0.01 to 0.5" in said and "batch-size has changed from 5 to 9" in said
    )
    assert "preprocessing has changed" in said and "seed has changed" not in said
    assert (read_log(tmp_path)[-1]["lr"], read_log(tmp_path)[-1]["iteration"]) == (0.5, 6 + 3)


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"adim": 8}, "does not fit the model"), ({"opt": "sgd"}, "another optimiser")],
)
def test_a_snapshot_that_cannot_fit_is_refused_and_nothing_is_lost(
    toy, tmp_path, capsys, change, cause
):
    run(*toy.asr_train(tmp_path, epochs=1))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert main(toy.asr_train(tmp_path, resume="auto", **change)) == 1
    assert cause in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_fresh_run_sets_the_earlier_one_aside(toy, tmp_path):
    run(*toy.asr_train(tmp_path, epochs=2))
    run(*toy.asr_train(tmp_path, epochs=1))
    assert [path.name for path in tmp_path.glob("snapshot.*")] == ["snapshot.ep.1"]
    kept = {path.name for path in (tmp_path / "earlier.1").iterdir()}
    assert kept >= {"snapshot.ep.1", "snapshot.ep.2", "log", "model.json", "model.acc.best"}


def test_a_save_that_runs_out_of_room_leaves_the_last_snapshot(toy, tmp_path):
    outdir = tmp_path / "out"
    run(*toy.asr_train(outdir, epochs=1))
    room = (outdir / "snapshot.ep.1").stat().st_size // 2
    process = start_process(
        toy.asr_train(outdir, resume="auto"), tmp_path / "stderr", file_size_limit=room
    )
    process.join(60)
    said = (tmp_path / "stderr").read_text()
    assert process.exitcode == 1 and "Traceback" not in said
    assert "snapshot.ep.2: cannot be written (File too large)" in said
    assert [path.name for path in outdir.glob("*snapshot*")] == ["snapshot.ep.1"]
    run(*toy.asr_train(outdir, resume="auto"))
    assert load(outdir / "snapshot.ep.2")["updater"]["updates"] == 12


def test_two_runs_cannot_share_a_directory(toy, tmp_path, capsys):
    outdir = tmp_path / "out"
    process = start_process(toy.asr_train(outdir, epochs=10_000), tmp_path / "stderr")
    try:
        wait_for((outdir / "snapshot.ep.1").exists)
        assert main(toy.asr_train(outdir)) == 1
    finally:
        process.kill()
        process.join()
    assert "another run is training here" in capsys.readouterr().err
    assert not (outdir / "earlier.1").exists()
    run(*toy.asr_train(outdir, resume="auto"))  # a killed run leaves no lock


class MakesDirectory:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("zipped", [True, False])
def test_pickled_code_is_refused_and_not_run(toy, tmp_path, capsys, zipped):
    content, path = {"model": MakesDirectory(tmp_path / "ran")}, tmp_path / "snapshot"
    torch.save(content, path) if zipped else path.write_bytes(pickle.dumps(content, protocol=2))
    assert main(toy.asr_train(tmp_path / "out", resume=path)) == 1
    assert "pickled code is never run" in capsys.readouterr().err
    assert not (tmp_path / "ran").exists()


def test_a_snapshot_from_a_later_release_is_refused(toy, tmp_path, capsys):
    torch.save({"asrkit_format": 2}, tmp_path / "snapshot.ep.1")
    assert main(toy.asr_train(tmp_path, resume="auto")) == 1
    assert "Upgrade asrkit" in capsys.readouterr().err
