"""The demo recipe, shortened, under a real Slurm. Every result must be run.pl's, bit for bit."""

import json
import shutil

import pytest
import torch

from asrkit.formats.tables import read_table
from tests.helpers import ROOT, assert_identical, wait_for
from tests.launch.clusters import finish, slurm_cluster

pytestmark = pytest.mark.slow
TRAINING = """
{model-module: conformer, adim: 16, aheads: 2, elayers: 1, eunits: 32, dlayers: 1, dunits: 32,
 frontend-channels: 4, dropout-rate: 0.1, opt: adam, lr: 0.01, batch-size: 6, epochs: 3, threads: 1,
 num-save-attention: 0, num-save-ctc: 0, updater: 'pausing.py:Pausing'}
"""
# If asked to, this holds training in the middle of its second epoch until a stop is due.
PAUSING = """
import os, signal, time
from pathlib import Path
from asrkit import CustomUpdater

class Pausing(CustomUpdater):
    def update(self):
        if self.iteration == 8 and Path("pause").exists():
            Path("paused").touch()
            while not signal.getsignal(signal.SIGTERM).__self__.is_due:
                time.sleep(0.05)
        return super().update()
"""
SHORT = ["--train-config", "short.yaml", "--n-average", 2, "--use-lm", "false", "--stop-stage", 5]


class Demo:
    def __init__(self, slurm, checkout):
        self.slurm, self.directory = slurm, checkout / "egs/demo/asr1"
        made = shutil.ignore_patterns("data", "dump", "exp", "fbank", "tensorboard", "peers")
        for name in ("egs/demo/asr1", "tools", "utils"):
            shutil.copytree(ROOT / name, checkout / name, symlinks=True, ignore=made)
        (checkout / "asrkit").symlink_to(ROOT / "asrkit")
        header, *rows = (self / "corpus/utterances.tsv").read_text().splitlines(keepends=True)
        rows = [row for row in rows if row.split("\t")[1] in ("adam", "ed", "zac", "f4")]
        (self / "corpus/utterances.tsv").write_text("".join([header, *rows]))
        script = (self / "run.sh").read_text()
        (self / "run.sh").write_text(script.replace('recog_set="dev test"', "recog_set=test"))
        # A bonus for length gets words out of a model that has hardly been trained.
        (self / "conf/decode.yaml").write_text("{beam-size: 2, ctc-weight: 0.5, penalty: 6}")
        (self / "short.yaml").write_text(TRAINING)
        (self / "pausing.py").write_text(PAUSING)

    def __truediv__(self, name):
        return self.directory / name

    def use_slurm(self, cuda_options=""):
        text = (self / "cmd.sh").read_text().replace("cmd_backend=local", "cmd_backend=slurm")
        (self / "cmd.sh").write_text(f"{text}cuda_cmd+=' {cuda_options}'\n")

    def start(self, tag, *words):
        return self.slurm.start(self / "run.sh", *SHORT, "--tag", tag, *words)

    def wait_until_paused(self):
        """Returns the id of the job."""
        wait_for((self / "paused").exists, seconds=300)
        (self / "pause").unlink()
        return self.slurm.run("squeue", "--noheader", "--format=%i").strip()

    def experiment(self, tag):
        return self / f"exp/train_pytorch_{tag}"

    def weights(self, tag):
        return torch.load(self.experiment(tag) / "results/snapshot.ep.3")["model"]

    def decoded(self, tag):
        (directory,) = self.experiment(tag).glob("decode_test_*")
        return read_table(directory / "hyp.txt"), json.loads((directory / "data.json").read_text())


@pytest.fixture
def demo(tmp_path):
    with slurm_cluster() as slurm:
        yield Demo(slurm, tmp_path / "a b 'c' \"d\" $HOME é JOB")


def test_the_recipe_gives_run_pls_transcripts_in_spite_of_a_time_limit(demo):
    finish(demo.start("local"))
    for made in ("data", "dump", "fbank"):
        shutil.rmtree(demo / made)
    demo.use_slurm("--time 60")
    (demo / "pause").touch()
    recipe = demo.start("slurm")
    # With five minutes left, Slurm itself sends the warning.
    demo.slurm.run("scontrol", "update", job := f"job={demo.wait_until_paused()}", "TimeLimit=5")
    demo.slurm.wait_until("Restarts=1", "scontrol", "show", "job")
    demo.slurm.run("scontrol", "update", job, "TimeLimit=60", status=None)
    said = finish(recipe)

    assert "stopped at snapshot.iter.9" in said and "after 9 updates" in said
    assert "# SLURM_RESTART_COUNT=1" in (demo.experiment("slurm") / "train.log").read_text()
    for log in ("make_fbank/train/fbank.2.log", "train_pytorch_slurm/decode_test_*/log/*.2.log"):
        assert "# SLURM_ARRAY_TASK_ID=2" in next((demo / "exp").glob(log)).read_text()
    assert_identical(demo.weights("slurm"), demo.weights("local"))
    assert demo.decoded("slurm") == demo.decoded("local")
    transcripts, results = demo.decoded("slurm")
    scores = {entry["output"][0]["score"] for entry in results["utts"].values()}
    assert all(transcripts.values()) and len(scores) > 6


def test_two_nodes_train_as_two_processes_do_in_spite_of_being_pre_empted(demo):
    (demo / "two.yaml").write_text(TRAINING.replace("threads", "nproc: 2, threads"))
    finish(demo.start("local", "--train-config", "two.yaml", "--stop-stage", 4, "--nj", 1))
    demo.use_slurm("-p lenient")
    only_training = ["--num-nodes", 2, "--stage", 4, "--stop-stage", 4]
    (demo / "pause").touch()
    recipe = demo.start("slurm", *only_training)
    demo.wait_until_paused()
    assert "node[1-2]" in demo.slurm.run("squeue", "--steps", "--format=%N")
    rival = ["--partition=urgent", "--ntasks=4", "--output=/dev/null", "--wrap=true"]
    demo.slurm.run("sbatch", *rival)
    said = finish(recipe)
    assert "on 2 x cpu" in said and "after 9 updates" in said
    assert_identical(demo.weights("slurm"), demo.weights("local"))


def test_a_whole_recipe_as_one_job_goes_on_from_its_stage(demo):
    (demo / "pause").touch()
    script = ["--cpus-per-task=2", "--output=out", "utils/cluster/recipe.sbatch"]
    words = [*SHORT, "--tag", "whole", "--stop-stage", 4, "--nj", 1, "--on-the-fly", "true"]
    demo.slurm.run("sbatch", *script, *words, cwd=demo.directory)
    demo.slurm.run("scancel", "--batch", "--signal=USR1", demo.wait_until_paused())
    demo.slurm.wait_until("COMPLETED", "squeue", "--states=all", "--format=%T")
    said = (demo / "out").read_text()
    assert [said.count(f"== stage {stage}:") for stage in (1, 2, 4)] == [1, 1, 2]
    assert "after 9 updates" in said and "training is complete: 3 epochs" in said
    assert not list(demo.directory.glob("dump/**/*.ark"))
