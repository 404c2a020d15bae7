"""slurm.pl and queue.pl against the real schedulers."""

import re
import signal

import pytest

from tests.helpers import ROOT, wait_for
from tests.launch.clusters import finish, grid_engine_cluster, slurm_cluster

pytestmark = pytest.mark.slow
WAIT = ["echo", "waiting", "&&", "touch", "began.JOB", "&&", "sleep", "300"]
SLURM_PL = ["slurm.pl", "--config", ROOT / "utils/cluster/slurm.conf"]
QUEUE_PL = ["queue.pl"]  # with its built-in config


@pytest.fixture
def slurm():
    with slurm_cluster() as cluster:
        yield cluster


@pytest.fixture(scope="module")
def sge():
    with grid_engine_cluster() as cluster:
        yield cluster


@pytest.fixture(params=["slurm", "sge"])
def either(request):
    return request.getfixturevalue(
        request.param
    ), SLURM_PL if request.param == "slurm" else QUEUE_PL


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    directory = tmp_path / "a b 'c' \"d\" $HOME é %j JOB"
    directory.mkdir()
    monkeypatch.chdir(directory)
    return directory


def test_an_array_with_failing_shards_and_its_rerun(either, here):
    cluster, launcher = either
    (here / "path.sh").write_text("export FROM_PATH_SH=yes")
    (here / "shard").write_text(
        'mkdir busy && echo "$1 $FROM_PATH_SH" | tee -a ran && rmdir busy\n'
        "[ -e mended ] || case $1 in 2) exit 100 ;; 4) exit 3 ;; esac\n"
    )
    options = ["--max-jobs-run", 1, "--num-threads", 2, "--time", "0:10:0"]
    words = ["JOB=2:4", "x/log/a.JOB.log", "bash", "shard", "JOB"]
    said = cluster.run(*launcher, *options, *words, status=1)
    assert "2 / 3 failed, log is in x/log/a.*.log" in said
    assert "JOB 2: failed (status 100)\n  JOB 4: failed (status 3)" in said
    assert "the end of x/log/a.4.log:\n    4 yes" in said
    assert re.fullmatch(
        r"# Running on localhost\n# Started at .+\n(# SLURM.*\n)*# bash shard 3 \n3 yes\n"
        r"(# Accounting: \w+_time=\d+\n){2}# Accounting: time=\d+ threads=2\n"
        r"# Finished at .+ with status 0\n",
        (here / "x/log/a.3.log").read_text(),
    )
    (here / "mended").touch()
    for _ in range(2):
        assert cluster.run(*launcher, *options, "--pick", "failed", *words) == ""
    assert (here / "ran").read_text().split()[::2] == ["2", "3", "4", "2", "4"]
    assert {path.suffix for path in (here / "x/q").iterdir()} == {".sh", ".log"}


def test_ctrl_c_cancels(either, here):
    cluster, launcher = either
    process = cluster.start(*launcher, "JOB=1:6", "log.JOB", *WAIT)
    wait_for((here / "began.1").exists)
    process.send_signal(signal.SIGINT)
    assert "cancelled job" in finish(process, status=2)
    cluster.wait_until(r"\A\Z", *(["squeue", "--noheader"] if launcher is SLURM_PL else ["qstat"]))


def test_a_refusal_is_shown(either):
    cluster, launcher = either
    said = cluster.run(*launcher, "--gpu", 1, "log", "true", status=1)
    assert re.search(r"sbatch failed: .*gres|qsub failed: .*gpu", said)


def running_job(slurm):
    return slurm.wait_until(r"\d+", "squeue", "--noheader", "--states=R", "--format=%F")[0]


def test_scancel(slurm, here):
    process = slurm.start(
        *SLURM_PL, "JOB=1:2", "log.JOB", "test", "JOB", "=", "1", "||", "{", *WAIT, ";", "}"
    )
    wait_for((here / "began.2").exists)
    slurm.run("scancel", f"{running_job(slurm)}_2")
    said = finish(process, status=1)
    assert "1 / 2 failed" in said and "JOB 2: cancelled\n  the end of log.2:\n    waiting" in said


def test_a_lost_node(slurm, here):
    (here / "once.conf").write_text("command sbatch --no-requeue --nodelist node2")
    process = slurm.start("slurm.pl", "--config", "once.conf", "log", *WAIT)
    wait_for((here / "began.JOB").exists)
    slurm.run("scontrol", "update", "nodename=node2", "state=down", "reason=test")
    said = finish(process, status=1)
    assert "\n  node lost\n" in said


def test_a_controller_that_is_away_for_a_while(slurm, here):
    slurm.run("scontrol", "shutdown", "slurmctld")
    slurm.wait_until("DOWN", "scontrol", "ping")
    process = slurm.start(*SLURM_PL, "log", "echo", "once", ">>", "ran")
    assert "trying again" in process.stdout.readline()
    slurm.start_daemon("slurmctld", "-D")
    finish(process)
    assert (here / "ran").read_text() == "once\n"


def test_grid_engines_time_limit(sge):
    said = sge.run(*QUEUE_PL, "--time", "0:0:1", "log", *WAIT, status=1)
    assert re.search("timed out|past a limit", said)


def test_a_job_that_grid_engine_cannot_start_is_named_and_removed(sge):
    said = sge.run(*QUEUE_PL, "-wd", "/no/such/folder", "-tc", 1, "J=1:2", "J", "true", status=1)
    assert "2 / 2 failed" in said and re.search("could not start .*/no/such/folder", said)
    sge.wait_until(r"\A\Z", "qstat")
