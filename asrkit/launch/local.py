"""`run.pl`: jobs on this machine."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from asrkit.errors import UserError
from asrkit.launch import logs
from asrkit.launch.children import Children, forwarding_signals
from asrkit.launch.request import Job, Request, UsageError
from asrkit.runtime import usable_cores

# The outcomes in an old log for which `--pick` runs a job again
_PICKS = {"all": (True, False, None), "failed": (False, None), "incomplete": (None,)}


def main(argv: Sequence[str]) -> int:
    try:
        return _run_all(Request.parse(argv))
    except (UserError, OSError) as error:
        print(f"run.pl: {error}", file=sys.stderr)
        return 255 if isinstance(error, UsageError) else 1


def _run_all(request: Request) -> int:
    jobs, pick = request.jobs(), ["all", *request.values("--pick")][-1]
    if pick not in _PICKS:
        raise UsageError(f"--pick takes all, failed or incomplete, not '{pick}'")
    picked = [job for job in jobs if logs.succeeded(job.log) in _PICKS[pick]]
    with forwarding_signals() as children, ThreadPoolExecutor(_concurrency(request)) as pool:
        outcomes = dict(zip(picked, pool.map(lambda job: _run(job, children), picked), strict=True))
    failed = sum(
        not (outcomes[job] if job in outcomes else logs.succeeded(job.log)) for job in jobs
    )
    if failed and len(jobs) == 1:
        raise UserError(f"job failed, log is in {jobs[0].log}")
    if failed:
        raise UserError(
            f"{failed} / {len(jobs)} failed, log is in {request.substitute(request.log, '*')}"
        )
    return 0


def _concurrency(request: Request) -> int:
    if caps := request.values("--max-jobs-run", "-tc"):
        if not all(cap.isdecimal() and int(cap) > 0 for cap in caps):
            raise UsageError("--max-jobs-run needs a positive number")
        return min(map(int, caps))
    if request.values("--gpu")[-1:] not in ([], ["0"]):
        return max(_count_gpus(), 1)
    # A few jobs too many are better run at once than as a nearly idle second round.
    jobs, cores = len(request.numbers), usable_cores()
    return jobs if jobs < 1.4 * cores else cores


def _count_gpus() -> int:
    if not shutil.which("nvidia-smi"):
        return 0
    listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, check=False)
    return sum(line.startswith("GPU ") for line in listing.stdout.splitlines())


def _run(job: Job, children: Children) -> bool:
    if children.stopping:
        return False
    job.log.parent.mkdir(parents=True, exist_ok=True)
    job.log.write_bytes(os.fsencode(logs.header(job.command)))
    started = time.monotonic()
    with job.log.open("ab") as log:
        process = subprocess.Popen(["bash", "-c", job.command], stdout=log, stderr=log)
        children.processes.append(process)
        returncode = process.wait()
        log.write(logs.footer(returncode, round(time.monotonic() - started)).encode())
    return returncode == 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
