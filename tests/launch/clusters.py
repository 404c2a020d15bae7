"""Real Slurm and Grid Engine clusters on this machine.

Grid Engine, srun and torchrun cannot be told to listen on loopback alone, so each cluster has a
network namespace with no other interface. It has its own process ids too, and so leaves no daemon.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.helpers import ROOT

SLURM_CONF = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={home}/munge.socket,cred_expire=10
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool.%n
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
ReturnToService=2
KillWait=60
NodeName=node1 NodeHostname=localhost NodeAddr=127.0.0.1 Port=17001 CPUs=2 RealMemory=16000
NodeName=node2 NodeHostname=localhost NodeAddr=127.0.0.1 Port=17002 CPUs=2 RealMemory=16000
PartitionName=cpu Nodes=ALL Default=YES
PartitionName=lenient Nodes=ALL GraceTime=120
PartitionName=urgent Nodes=ALL PriorityTier=2
"""
GRID_ENGINE = Path("/usr/share/gridengine")


class Cluster:
    def __init__(self, home, holder):
        self.home, self.holder, self.daemons = home, holder, []
        own = {k: v for k, v in os.environ.items() if not k.startswith(("ASRKIT", "SLURM", "SGE"))}
        path = f"{Path(sys.executable).parent}:{ROOT / 'utils'}:{own['PATH']}:/usr/sbin"
        self.environment = own | {"PATH": path}

    def start(self, *words, **options):
        """Start a program as on the login node."""
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT} | options
        inside = ["nsenter", f"--target={self.holder.pid}", "--net", "--uts", *map(str, words)]
        return subprocess.Popen(inside, env=self.environment, text=True, **options)

    def run(self, *words, status=0, **options):
        return finish(self.start(*words, **options), status)

    def start_daemon(self, *words):
        spaces = Path(f"/proc/{self.holder.pid}/ns")
        inside = ["nsenter", f"--pid={spaces}/pid_for_children", f"--mount={spaces}/mnt"]
        with (self.home / "daemons.log").open("a") as log:
            self.daemons.append(self.start(*inside, *words, stdout=log))

    def wait_until(self, pattern, *words):
        """Repeat a command until its output matches."""
        deadline = time.monotonic() + 300
        while not (match := re.search(pattern, said := self.run(*words, status=None))):
            assert time.monotonic() < deadline, said + (self.home / "daemons.log").read_text()
            time.sleep(0.2)
        return match


def finish(process, status=0):
    said = process.communicate(timeout=400)[0]
    # The first node's torchrun may leave before another has seen the last barrier. That one logs a
    # traceback, and succeeds.
    ours = re.sub(r"Error waiting on exit barrier.*\n.*Traceback", "", said)
    assert status in (None, process.returncode) and "Traceback" not in ours, said
    return said


@contextmanager
def _isolated(daemon):
    if not shutil.which(daemon, path="/usr/sbin") or os.geteuid():
        missing = pytest.fail if os.environ.get("CI") else pytest.skip
        missing(f"needs root, and {daemon}, which tools/install_schedulers.sh installs")
    spaces = ["--net", "--uts", "--pid", "--mount-proc", "--kill-child"]
    # The first process lives until its input closes, and all the others end with it.
    # With no address but 127.0.0.1, glibc would tell Slurm that there is no IPv4.
    network = "ip link set lo up && ip address add 127.0.0.2/8 dev lo && hostname localhost"
    first = f"{network} && echo ready && read -r"
    with (
        tempfile.TemporaryDirectory() as home,  # a short path, for the sake of sockets
        subprocess.Popen(
            ["unshare", *spaces, "bash", "-c", first], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as holder,
    ):
        assert holder.stdout.readline() == b"ready\n"
        cluster = Cluster(Path(home), holder)
        try:
            yield cluster
        finally:
            holder.stdin.close()
            for process in cluster.daemons:
                process.wait()


@contextmanager
def slurm_cluster():
    """Two nodes of two cores. A job of the partition `urgent` pre-empts the others."""
    with _isolated("slurmctld") as cluster:
        home = cluster.home
        (home / "slurm.conf").write_text(SLURM_CONF.format(home=home))
        cluster.environment["SLURM_CONF"] = str(home / "slurm.conf")
        cluster.run("mungekey", f"--keyfile={home}/munge.key-file")
        files = [f"--{name}={home}/munge.{name}" for name in ("socket", "key-file", "pid-file")]
        cluster.start_daemon("munged", "--foreground", "--force", f"--seed-file={home}/s", *files)
        cluster.wait_until("MUNGE:", "munge", "--no-input", files[0])
        cluster.start_daemon("slurmctld", "-D")
        cluster.wait_until("UP", "scontrol", "ping")
        for node in ("node1", "node2"):
            cluster.start_daemon("slurmd", "-D", "-N", node)
        cluster.wait_until("^2 idle\n", "sinfo", "--noheader", "--partition=cpu", "--format=%D %T")
        yield cluster


@contextmanager
def grid_engine_cluster():
    """One host with four slots."""
    with _isolated("sge_qmaster") as cluster:
        home = cluster.home
        cluster.environment |= {"SGE_ROOT": str(home), "SGE_CELL": "default", "SGE_ND": "1"}
        cluster.environment |= {"SGE_QMASTER_PORT": "6444", "SGE_EXECD_PORT": "6445"}
        _create_cell(cluster)
        cluster.start_daemon("sge_qmaster")
        cluster.wait_until(r"(?m)^localhost$", "qconf", "-sh")  # its refusals name the host too
        cluster.run("qconf", "-as", "localhost")
        cluster.run("qconf", "-Ap", GRID_ENGINE / "util/resources/pe/smp")
        often = {"schedule_interval": "0:0:1", "flush_submit_sec": 1, "flush_finish_sec": 1}
        _write_changed(home / "scheduler", cluster.run("qconf", "-ssconf"), **often)
        cluster.run("qconf", "-Msconf", home / "scheduler")
        queue = {"qname": "all.q", "hostlist": "localhost", "slots": 4, "pe_list": "smp"}
        _write_changed(home / "queue", cluster.run("qconf", "-sq"), load_thresholds="NONE", **queue)
        cluster.run("qconf", "-Aq", home / "queue")
        cluster.start_daemon("sge_execd")
        cluster.wait_until(r"all.q@localhost +BIP +0/0/4 +[\d.]+ +\S+ *\n", "qstat", "-f")
        yield cluster


def _create_cell(cluster):
    home, common = cluster.home, cluster.home / "default" / "common"
    for directory in (common, home / "spool", home / "qmaster" / "job_scripts", home / "execd"):
        directory.mkdir(parents=True)
    for name in ("bin", "lib", "util", "utilbin"):
        (home / name).symlink_to(f"/var/lib/gridengine/{name}")
    (common / "act_qmaster").write_text("localhost\n")
    _write_changed(
        common / "bootstrap",
        (GRID_ENGINE / "default-bootstrap").read_text(),
        admin_user="none",
        spooling_params=home / "spool",
        qmaster_spool_dir=home / "qmaster",
    )
    _write_changed(
        home / "configuration",
        (GRID_ENGINE / "default-configuration").read_text(),
        execd_spool_dir=home / "execd",
        mailer="/bin/true",
        login_shells="none",  # this machine's profile may be slow, or hold locks when killed
        min_uid=0,
        min_gid=0,
        load_report_time="00:00:02",
        reporting_params="accounting=true reporting=false flush_time=00:00:01",
    )
    programs = Path("/usr/lib/gridengine")
    cluster.run(programs / "spoolinit", "berkeleydb", "libspoolb", home / "spool", "init")
    for kind, source in {
        "configuration": home / "configuration",
        "complexes": GRID_ENGINE / "util/resources/centry",
        "usersets": GRID_ENGINE / "util/resources/usersets",
        "managers": "root",
    }.items():
        cluster.run(programs / "spooldefaults", kind, source)


def _write_changed(path, text, **changes):
    for name, value in changes.items():
        text = re.sub(rf"(?m)^{name}\s.*", f"{name} {value}", text)
    path.write_text(text)
