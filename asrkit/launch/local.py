"""`run.pl`: jobs on this machine."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from asrkit.launch import logs, outcome
from asrkit.launch.children import Children, forwarding_signals
from asrkit.launch.request import Job, Request
from asrkit.runtime import usable_cores


def main(argv: Sequence[str]) -> int:
    return outcome.exit_status("run.pl", lambda: _run_all(Request.parse(argv)))


def _run_all(request: Request) -> int:
    jobs = {number: request.job(number) for number in request.picked()}
    if request.is_dry_run():
        print("".join(f"{job.command}\n" for job in jobs.values()), end="")
        return 0
    for job in jobs.values():  # or one that never starts would keep an older run's success
        job.log.parent.mkdir(parents=True, exist_ok=True)
        job.log.write_bytes(b"")
    at_once = _concurrency(request)
    environment = _environment(min(at_once, len(request.numbers)))
    with forwarding_signals() as children, ThreadPoolExecutor(at_once) as pool:
        states = list(pool.map(lambda job: _run(job, children, environment), jobs.values()))
    outcome.require_success(request, {n: s for n, s in zip(jobs, states, strict=True) if s})
    return 0


def _concurrency(request: Request) -> int:
    if cap := request.max_jobs():
        return cap
    if request.values("--gpu")[-1:] not in ([], ["0"]):
        return max(_count_gpus(), 1)
    # A few jobs too many are better run at once than as a nearly idle second round.
    jobs, cores = len(request.numbers), usable_cores()
    return jobs if jobs < 1.4 * cores else cores


def _environment(neighbours: int) -> dict[str, str]:
    """Jobs side by side share out the cores. If each took all, they would be severalfold slower."""
    threads = {"OMP_NUM_THREADS": str(max(usable_cores() // neighbours, 1))}
    return (threads if neighbours > 1 else {}) | dict(os.environ)


def _count_gpus() -> int:
    if not shutil.which("nvidia-smi"):
        return 0
    listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, check=False)
    return sum(line.startswith("GPU ") for line in listing.stdout.splitlines())


def _run(job: Job, children: Children, environment: dict[str, str]) -> str | None:
    """Return the state of a job that has not succeeded."""
    if children.stopping:
        return "cancelled"
    job.log.write_bytes(os.fsencode(logs.header(job.command)))
    started = time.monotonic()
    with job.log.open("ab") as log:
        process = subprocess.Popen(
            ["bash", "-c", job.command], stdout=log, stderr=log, env=environment
        )
        children.processes.append(process)
        returncode = process.wait()
        log.write(logs.footer(returncode, round(time.monotonic() - started)).encode())
    return (logs.failure(job.log) or "failed") if returncode else None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
