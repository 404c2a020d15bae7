"""Data parallelism, with real processes that meet through a file and talk on loopback."""

import os
import signal
import subprocess
import sys

import pytest
import torch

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
from tests.stacks import stack_options

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_plots")]
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}

ONE_RANK_OVERFLOWS = """
import math, os
from asrkit import HybridObjective

class Overflowing(HybridObjective):
    def sums(self, batch, clock):
        sums = super().sums(batch, clock)
        if os.environ["RANK"] == "1" and self.training and clock.epoch == 0.5:
            sums["loss_ctc"] = sums["loss_ctc"] * math.inf
        return sums

    def after_update(self, clock):
        total = sum(float(value.double().sum()) for value in self.state_dict().values())
        with open(__file__ + "." + os.environ["RANK"], "a") as file:
            print(clock.updates, total, file=file)
"""


def uneven(toy):
    """26 utterances in fives: ranks get three and two, and of the last batch one gets nothing."""
    options = {"train_dtype": "float64", "accum_grad": 4, "preprocess_conf": toy / "augment.yaml"}
    return options | {"grad_noise": True, "grad_noise_eta": 0.01, "grad_clip": 1}


def start_ranks(argv, directory, name="meeting"):
    return [
        start_process(
            [*argv, f"--dist-url=file://{directory / name}"],
            directory / f"stderr.{rank}",
            LOOPBACK | {"RANK": str(rank), "WORLD_SIZE": "2"},
        )
        for rank in range(2)
    ]


def statuses(processes):
    for process in processes:
        process.join(60)
        process.kill()
    return [process.exitcode for process in processes]


def assert_like_one_process(together, alone, part="objective"):
    ends = [load(outdir / "snapshot.ep.2")[part] for outdir in (together, alone)]
    torch.testing.assert_close(*ends, rtol=0, atol=1e-6)
    records = [read_log(outdir)[-1] | {"elapsed_time": 0} for outdir in (together, alone)]
    assert records[0] == pytest.approx(records[1], abs=1e-6)  # validation saw each utterance once


def test_two_processes_under_torchrun_match_one(toy, tmp_path):
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--local-addr=127.0.0.1",
    ]
    torchrun += [
        "--rdzv-backend=c10d",
        "--rdzv-conf=store_type=file",
        f"--rdzv-endpoint={tmp_path}/agents",
    ]
    argv = toy.asr_train(tmp_path / "two", dist_url=f"file://{tmp_path}/ranks", **uneven(toy))
    environment = os.environ | LOOPBACK | {"TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}
    subprocess.run([*torchrun, "-m", "asrkit", *argv], env=environment, check=True, timeout=200)
    run(*toy.asr_train(tmp_path / "one", **uneven(toy)))
    assert_like_one_process(tmp_path / "two", tmp_path / "one")


@pytest.mark.parametrize("flag", ["nproc", "ngpu"])
def test_a_command_starts_its_own_ranks(toy, tmp_path, flag):
    if flag == "ngpu" and torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    options = uneven(toy) | {"grad_noise": False, "opt": "sgd", "target_json": toy / "dev.json"}
    options["objective"] = f"{EXAMPLES}/domain_adversarial.py:DomainAdversarial"
    run(
        *toy.asr_train(
            tmp_path / "two", batch_size=3 if flag == "ngpu" else 6, **options, **{flag: 2}
        )
    )
    run(*toy.asr_train(tmp_path / "one", batch_size=6, **options))
    assert_like_one_process(tmp_path / "two", tmp_path / "one")


@pytest.mark.parametrize("method", ["mean_teacher", "ict", "pseudo_label"])
def test_teachers_train_on_two_ranks(toy, trained, tmp_path, method):
    options = uneven(toy) | {"objective": method, "unlabeled_json": toy / "dev.json"}
    options |= {"init": trained / "asr" / "model.loss.best", "unlabeled_batch_size": 3}
    options["pseudo_label_balance"] = 0.1 if method == "pseudo_label" else None
    assert statuses(start_ranks(toy.asr_train(tmp_path / "two", **options), tmp_path)) == [0, 0]
    if method == "ict":  # it mixes the rows that a rank has, so one process would mix others
        assert read_log(tmp_path / "two")[-1]["main/loss_consistency"] > 0
    else:
        run(*toy.asr_train(tmp_path / "one", **options))
        assert_like_one_process(tmp_path / "two", tmp_path / "one")


def test_cr_ctc_trains_on_two_ranks_as_on_one(toy, tmp_path):
    options = uneven(toy) | {"objective": "cr_ctc"}
    assert statuses(start_ranks(toy.asr_train(tmp_path / "two", **options), tmp_path)) == [0, 0]
    run(*toy.asr_train(tmp_path / "one", **options))
    assert_like_one_process(tmp_path / "two", tmp_path / "one")
    assert read_log(tmp_path / "two")[-1]["main/loss_cr"] > 0


@pytest.mark.parametrize("name", ["distillation", "minimum_wer"])
def test_an_example_trains_on_two_ranks_as_on_one(toy, request, tmp_path, name):
    options = uneven(toy) | stack_options(name, request)
    assert statuses(start_ranks(toy.asr_train(tmp_path / "two", **options), tmp_path)) == [0, 0]
    run(*toy.asr_train(tmp_path / "one", **options))
    assert_like_one_process(tmp_path / "two", tmp_path / "one", part="model")


def test_a_tts_trains_on_two_ranks_as_on_one(toy, tmp_path):
    options = uneven(toy) | {"preprocess_conf": None, "dropout_rate": 0}
    argv = toy.tts_train(tmp_path / "two", "monotonic", **options)
    assert statuses(start_ranks(argv, tmp_path)) == [0, 0]
    run(*toy.tts_train(tmp_path / "one", "monotonic", **options))
    assert_like_one_process(tmp_path / "two", tmp_path / "one")


def test_the_cycle_trains_and_resumes_exactly_on_two_ranks(toy, trained, synthesisers, tmp_path):
    """Each rank draws its own samples, so one process would draw others."""
    options, ends = uneven(toy) | cycle_options(toy, trained, synthesisers), []
    for name, resume in (("whole", None), ("resumed", tmp_path / "whole" / "snapshot.ep.1")):
        argv = toy.asr_train(tmp_path / name, resume=resume, **options)
        assert statuses(start_ranks(argv, tmp_path, f"{name}.meeting")) == [0, 0]
        ends.append(load(tmp_path / name / "snapshot.ep.2")["objective"])
    assert_identical(*ends)
    assert read_log(tmp_path / "whole")[-1]["main/grad_norm_tts"] > 0


@pytest.mark.parametrize("method", ["hybrid", "mean_teacher", "cycle"])
def test_sharded_state_changes_nothing_and_resumes_in_one_process(
    toy, trained, synthesisers, tmp_path, method
):
    options = uneven(toy) | {"objective": method, "anchor_decay": 0.5, "opt": "muon"}
    if method == "mean_teacher":
        options |= {"unlabeled_json": toy / "dev.json", "opt": "adamw"}
    if method == "cycle":  # with no draw, which each rank would make for itself
        options |= cycle_options(toy, trained, synthesisers) | {"cycle_sampler": "nbest"}
        options |= {"unpaired_text": None, "unpaired_text_batch_size": None}
        run(*toy.tts_train(tmp_path / "tts", "monotonic", dropout_rate=0))
        options["tts_model"] = tmp_path / "tts/model.loss.best"
    argv = toy.asr_train(tmp_path / "two", shard_optimizer=True, **options)
    assert statuses(start_ranks(argv, tmp_path)) == [0, 0]
    run(*toy.asr_train(tmp_path / "one", **options))
    run(*toy.asr_train(tmp_path / "rest", **options, resume=tmp_path / "two/snapshot.ep.1"))
    argv = toy.asr_train(tmp_path / "back", resume=tmp_path / "one/snapshot.ep.1", **options)
    assert statuses(start_ranks([*argv, "--shard-optimizer"], tmp_path, "again")) == [0, 0]
    for name in ("two", "rest", "back"):
        assert_like_one_process(tmp_path / name, tmp_path / "one")
    assert "Warning" not in (tmp_path / "stderr.0").read_text()


WATCHING = """
import os, torch
from asrkit import CustomUpdater
from asrkit.training import gradient_sum

class Watching(CustomUpdater):
    def update_core(self):
        self.events = []
        if not self.iteration:
            send, first = gradient_sum._sum, self.model.encoder.embed.out[0].weight
            gradient_sum._sum = lambda *given: self.events.append("sent") or send(*given)
            gradient_sum._sum.__annotations__ = send.__annotations__
            gradient_sum._sum.__signature__ = __import__("inspect").signature(send)
            first.register_hook(lambda _: self.events.append("first layer"))
        super().update_core()
        state = self.get_optimizer("main")._own.state
        share = sum(p.numel() for p in state) / sum(p.numel() for p in self.model.parameters())
        with open(__file__ + "." + os.environ["RANK"], "w") as file:
            print(share, *self.events, sep=",", end="", file=file)
"""


def test_each_rank_holds_half_of_the_state_and_sends_during_its_last_backward_pass(toy, tmp_path):
    (plugin := tmp_path / "plugin.py").write_text(WATCHING)
    options = {"updater": f"{plugin}:Watching", "shard_optimizer": True, "max_updates": 2}
    options |= {"adim": 256, "eunits": 2048, "elayers": 6, "mtlalpha": 1, "accum_grad": 2}
    options["batch_size"] = 13
    assert statuses(start_ranks(toy.asr_train(tmp_path / "out", **options), tmp_path)) == [0, 0]
    for rank in "01":
        share, *events = (tmp_path / f"plugin.py.{rank}").read_text().split(",")
        assert float(share) == pytest.approx(0.5, abs=0.02)
        assert events[:2] == ["first layer", "sent"] and events[-2:] == ["first layer", "sent"]


def test_the_gradients_of_fp16_weights_are_summed_too(toy, tmp_path):
    options = {"train_dtype": "O2", "loss_scale": 8, "opt": "sgd", "max_updates": 2}
    argv = toy.asr_train(tmp_path / "two", **options, shard_optimizer=True)
    assert statuses(start_ranks(argv, tmp_path)) == [0, 0]
    run(*toy.asr_train(tmp_path / "one", **options))
    two, one = (read_log(tmp_path / name)[-1] for name in ("two", "one"))
    assert two["main/grad_norm"] == pytest.approx(one["main/grad_norm"], rel=0.01)


def test_an_update_core_that_would_let_the_ranks_drift_apart_is_refused(toy, tmp_path):
    argv = toy.asr_train(
        tmp_path / "out", batch_size=13, updater=f"{EXAMPLES}/classic_updater.py:ClassicUpdater"
    )
    assert statuses(start_ranks(argv, tmp_path)) == [1, 1]
    assert "does not sum the gradients" in (tmp_path / "stderr.0").read_text()


def test_ranks_agree_on_a_skip_and_stay_identical(toy, tmp_path):
    (tmp_path / "plugin.py").write_text(ONE_RANK_OVERFLOWS)
    options = {
        "cnn_module_norm": "batch",
        "dropout_rate": 0.1,
        "grad_noise": True,
        "batch_size": 13,
    }
    argv = toy.asr_train(tmp_path / "out", objective=f"{tmp_path}/plugin.py:Overflowing", **options)
    assert statuses(start_ranks(argv, tmp_path)) == [0, 0]
    assert [read_log(tmp_path / "out")[-1][key] for key in ("iteration", "skipped")] == [3, 1]
    assert (tmp_path / "plugin.py.0").read_text() == (tmp_path / "plugin.py.1").read_text()


def test_a_signal_to_one_rank_stops_both_and_they_resume_exactly(toy, tmp_path):
    options = {"cnn_module_norm": "batch", "dropout_rate": 0.1, "resume": "auto", "batch_size": 2}
    outdir = tmp_path / "stopped"
    ranks = start_ranks(
        toy.asr_train(outdir, epochs=1000, report_interval_iters=1, **options), tmp_path
    )
    wait_for((outdir / "log").exists)
    os.kill(ranks[1].pid, signal.SIGUSR1)
    assert statuses(ranks) == [INTERRUPTED, INTERRUPTED]

    epochs, ends = read_log(outdir)[-1]["epoch"] + 1, []
    for each in (outdir, tmp_path / "whole"):
        argv = toy.asr_train(each, epochs=epochs, **options)
        assert statuses(start_ranks(argv, tmp_path, f"{each.name}.meeting")) == [0, 0]
        ends.append(load(each / f"snapshot.ep.{epochs}")["objective"])
    assert_identical(*ends)


@pytest.mark.parametrize("victim", [0, 1])
def test_when_one_rank_dies_the_other_exits_with_an_error(toy, tmp_path, victim):
    ranks = start_ranks(toy.asr_train(tmp_path / "out", epochs=10_000), tmp_path)
    wait_for((tmp_path / "out" / "snapshot.ep.1").exists)
    ranks[victim].kill()
    assert statuses(ranks)[1 - victim] == 1
    said = (tmp_path / f"stderr.{1 - victim}").read_text()
    assert "lost contact with another training process" in said and "Traceback" not in said


THREADS_LEFT = """
import os, sys, torch
from asrkit.training.ranks import Ranks

def threads():
    return len(os.listdir("/proc/self/task"))

with Ranks.join(torch.device("cpu"), sys.argv[1], timeout=60) as ranks:
    kept = torch.distributed.group.WORLD  # as modules of torch do once they are imported
    ranks.gather(None)
    working = threads()
assert threads() <= working - 2 * 3, (working, threads())  # a group has two workers and a loop
"""


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_no_thread_that_has_worked_is_left_to_abort_the_exit(tmp_path):
    command = [sys.executable, "-c", THREADS_LEFT, f"file://{tmp_path}/meeting"]
    environment = os.environ | LOOPBACK | {"WORLD_SIZE": "2"}
    processes = [subprocess.Popen(command, env=environment | {"RANK": rank}) for rank in "01"]
    assert [process.wait(120) for process in processes] == [0, 0]
