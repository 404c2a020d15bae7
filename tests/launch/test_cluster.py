"""slurm.pl and queue.pl without a scheduler: what they ask for, and what they make of answers."""

import shlex
import subprocess

import pytest

from asrkit.launch import cluster, requeue, watch
from asrkit.launch.grid_engine import GridEngine
from asrkit.launch.nodes import across_nodes
from asrkit.launch.scheduler import Refused, Unreachable
from asrkit.launch.slurm import Slurm
from tests.helpers import ROOT

USERS_SLURM_CONF = """\
# As recipes have it
command sbatch --export=PATH
option name=* --job-name $0
option time=* --time $0
option mem=* --mem-per-cpu $0
option mem=0   # nothing
option num_threads=* --cpus-per-task $0
default gpu=0
option gpu=0 -p cpu
option gpu=* -p gpu --gres=gpu:$0 --constraint 'a100|h100' --time 4:0:0
"""


@pytest.fixture(autouse=True)
def _in_a_recipe(tmp_path, monkeypatch):
    (tmp_path / "conf").mkdir()
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def submit_command(capsys):
    def of(scheduler, words):
        assert cluster.main(scheduler, ["--dry-run", "true", *words.split(), "true"]) == 0
        return " ".join(shlex.split(capsys.readouterr().out.splitlines()[-1][2:]))

    return of


@pytest.mark.parametrize(
    ("scheduler", "words", "parts"),
    [
        (Slurm, "x.log", ["sbatch --export=PATH --ntasks-per-node=1 -p shared --parsable"]),
        (Slurm, "--mem 4G --num-threads 3 x.log", ["--mem-per-cpu 4G", "--cpus-per-task 3"]),
        (Slurm, "--time 9:0:0 --gpu 2 x.log", ["-p gpu --gres=gpu:2 --time 4:0:0 --time 9:0:0"]),
        (Slurm, "--gpu 8 x.log", ["--time 4:0:0 --cpus-per-task=32 --parsable"]),
        (Slurm, "--gpu 8 --num-threads 9 x.log", ["--cpus-per-task 9 --parsable"]),
        (Slurm, "J=3:7 --max-jobs-run 2 -A lab J.log", ["--array 3-7%2", "-A lab"]),
        (Slurm, "--num-nodes 4 --requeue 90 x.log", ["--nodes 4", "--requeue --signal=B:USR1@90"]),
        (GridEngine, "--mem 4G --num-threads 3 x.log", ["mem_free=4G,ram_free=4G", "-pe smp 3"]),
        (GridEngine, "--gpu 2 --time 1:0:0 -V x.log", ["-l gpu=2 -q *.q -l h_rt=1:0:0", " -V "]),
        (GridEngine, "--max-jobs-run 2 x.log", ["arch=*64* -terse"]),
        (GridEngine, "J=3:7 -tc 4 --max-jobs-run 2 J.log", ["-tc 2 -terse", "-t 3-7"]),
    ],
)
def test_the_built_in_configs(submit_command, scheduler, words, parts, tmp_path):
    command = submit_command(scheduler(), words)
    assert all(part in command for part in parts), command
    assert [path.name for path in tmp_path.iterdir()] == ["conf"]


@pytest.mark.parametrize("gpus", [0, 1])
def test_a_job_that_asks_for_no_gpu_takes_none(capsys, gpus):
    assert cluster.main(Slurm(), ["--dry-run", "true", "--gpu", str(gpus), "x.log", "true"]) == 0
    assert ("export ASRKIT_NO_GPU=1" in capsys.readouterr().out) == (gpus == 0)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_users_config_is_found_and_followed(submit_command, tmp_path, encoding):
    (tmp_path / "conf/slurm.conf").write_text(USERS_SLURM_CONF, encoding, newline="\r\n")
    assert "PATH -p cpu --parsable" in submit_command(Slurm(), "--mem 0 x.log")
    assert "gpu:4 --constraint a100|h100" in submit_command(Slurm(), "--gpu 4 x.log")
    assert "--job-name $(x) --nodes 2" in submit_command(Slurm(), "--name $(x) --num-nodes 2 x.log")


@pytest.mark.parametrize(
    ("config", "words", "message"),
    [
        ("command qsub", "--ram 4G", "conf/queue.conf: no line says what --ram 4G means"),
        ("command qsub", "--config other.conf", "other.conf: cannot be read"),
        ("option mem=0", "", "no 'command' line"),
        ("command qsub\n\noptoin mem=0", "", "queue.conf:3: 'optoin mem=0' is not understood"),
        ("command qsub\noption mem=* -l big", "", "queue.conf:2: this line has no $0"),
        ("command qsub -l 'a", "", "queue.conf:1: a quotation is not closed"),
        ("command no-such-qsub", "", "no-such-qsub cannot be run"),
    ],
)
def test_mistakes_are_named(tmp_path, capsys, config, words, message):
    (tmp_path / "conf/queue.conf").write_text(config)
    assert cluster.main(GridEngine(), [*words.split(), "x.log", "true"]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(("backend", "launcher"), [("slurm", "slurm.pl"), ("sge", "queue.pl")])
def test_one_word_in_cmd_sh_chooses_the_launchers(tmp_path, backend, launcher):
    (tmp_path / "utils").symlink_to(ROOT / "utils")
    text = (ROOT / "egs/an4/asr1/cmd.sh").read_text()
    script = text.replace("cmd_backend=local", f"cmd_backend={backend}")
    script += "for c in train_cmd cuda_cmd decode_cmd; do ${!c} --dry-run true log true; done"
    said = subprocess.check_output(["bash", "-ec", script], text=True)
    assert said.count("# sbatch " if backend == "slurm" else "# qsub ") == 3
    assert "-p shared" not in said and said.count("--requeue") == (backend == "slurm")
    (tmp_path / "conf" / launcher.replace(".pl", ".conf")).write_text("command mine")
    assert subprocess.check_output(["bash", "-ec", script], text=True).count("# mine ") == 3


class Clock:
    now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def launch(monkeypatch, capsys):
    """Runs slurm.pl in no time. Each program gives its answers in turn, and repeats the last."""
    monkeypatch.setattr(watch, "time", clock := Clock())

    def run(**answers):
        answers = {"sbatch": ["7"], "sacct": [Refused("disabled")], "scancel": [""]} | answers
        calls = []

        def call(_self, program, *_words):
            calls.append(program)
            answer = answers[program][min(calls.count(program), len(answers[program])) - 1]
            if isinstance(answer, Exception):
                raise answer
            return answer() if callable(answer) else answer

        monkeypatch.setattr(Slurm, "call", call)
        return cluster.main(Slurm(), ["x.log", "true"]), capsys.readouterr().err, calls

    run.clock = clock
    return run


def run_the_job(tmp_path):
    subprocess.run(["bash", *tmp_path.glob("q/*.sh")], check=True)
    return ""


@pytest.mark.parametrize(
    ("state", "words"),
    [("OUT_OF_MEMORY", "out of memory"), ("TIMEOUT", "timed out"), ("NODE_FAIL", "node lost")],
)
def test_states_are_put_in_words_and_sought_in_the_accounts(launch, state, words):
    status, said, _ = launch(squeue=["N/A|RUNNING|None", f"N/A|{state}|None"])
    assert (status, said) == (1, f"slurm.pl: job failed, log is in x.log\n  {words}\n")
    assert launch(squeue=[Refused("Invalid job id specified")], sacct=[f"7|{state}"])[1] == said


def test_a_job_that_vanishes_is_noticed(launch):
    status, said, _ = launch(squeue=["N/A|PENDING|PartitionTimeLimit", ""])
    assert status == 1 and "waiting: PartitionTimeLimit" in said and "vanished" in said
    assert 60 < launch.clock.now < 120


def test_a_marker_may_be_slow_to_cross_the_network(launch, tmp_path):
    assert launch(squeue=["", "", "", lambda: run_the_job(tmp_path)])[:2] == (0, "")


def test_an_outage_is_waited_out_but_not_for_ever(launch, tmp_path):
    down = Unreachable("Unable to contact slurm controller")
    status, said, calls = launch(
        sbatch=[down, "7"], squeue=[down, "", down, down, lambda: run_the_job(tmp_path)]
    )
    assert status == 0 and said.count("trying again") == 1 and calls.count("sbatch") == 2
    status, said, _ = launch(squeue=[down])
    assert status == 1 and "after 15 minutes" in said and "Job 7 may still be running" in said


def test_a_submission_whose_answer_was_lost_is_not_made_twice(launch, tmp_path):
    status, _, calls = launch(
        sbatch=[Unreachable("Socket timed out")],
        squeue=[lambda: f"7|{next(tmp_path.glob('q/*.sh'))}", lambda: run_the_job(tmp_path)],
    )
    assert status == 0 and calls.count("sbatch") == 1


def test_a_long_job_asks_the_scheduler_twice_a_minute(launch):
    _, _, calls = launch(
        squeue=[lambda: f"N/A|{'TIMEOUT' if launch.clock.now > 3600 else 'RUNNING'}"]
    )
    assert 100 < calls.count("squeue") < 170


def test_a_requeued_job_resumes_only_what_it_began(tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "6")
    requeue.mark_as_own(tmp_path)
    assert not requeue.is_back_in(tmp_path)
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    assert requeue.is_back_in(tmp_path)
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    assert not requeue.is_back_in(tmp_path)


def test_several_nodes_need_slurm():
    done = subprocess.run(across_nodes(["true"], 2, 1), capture_output=True, text=True)
    assert done.returncode == 1 and "Choose slurm in cmd.sh" in done.stderr
