"""The script that a scheduler runs for each task of a submission."""

import re
import shlex
import uuid
from dataclasses import dataclass
from pathlib import Path

from asrkit.launch.logs import side_folder
from asrkit.launch.request import Request
from asrkit.launch.requeue import STOP_FILE
from asrkit.machine.runtime import NO_GPU

_SCRIPT = """\
#!/bin/bash
cd {directory} || exit 1
exec >>{own_output} 2>&1
if [ -f path.sh ]; then . ./path.sh; fi
set +eu

task={task}
stem={stem}
log={log}
command={command}
{substitution}\
{devices}\
began=$(date +%s)
{{
    echo "# Running on $(hostname)"
    echo "# Started at $(date)"
    env | sed -n '/^SLURM_JWT=/d; s/^SLURM/# &/p' | sort
    printf '# %s\\n' "$command"
}} >>"$log"

# The scheduler signals the command too. Outlive it, to record how it ends.
trap 'terminated=true' TERM
terminated=false
{before}\
bash -c "$command" >>"$log" 2>&1 &
while kill -0 $! 2>/dev/null; do wait $!; done # each trap cuts a wait short
wait $!
status=$?
{after}\
ended=$(date +%s)
{{
    echo "# Accounting: begin_time=$began"
    echo "# Accounting: end_time=$ended"
    echo "# Accounting: time=$((ended - began)) threads={threads}"
    echo "# Finished at $(date) with status $status"
}} >>"$log"
# Never pass the status on: to Grid Engine, 99 and 100 are orders.
[ $status -eq 0 ] && touch "$stem.done.$task" || exit 1
"""
_FOR_ARRAYS = """\
export OMP_NUM_THREADS=${{OMP_NUM_THREADS:-{threads}}} # or each task would take every core
numbers=({numbers})
log=${{log//{name}/${{numbers[task]:-$task}}}}
command=${{command//{name}/${{numbers[task]:-$task}}}}
"""
_WITHOUT_GPU = f"export {NO_GPU}=1 # any on this machine are for other jobs\n"
_BEFORE_REQUEUE = f"""\
export {STOP_FILE}=$stem.stop.$task
rm -f "${STOP_FILE}"
trap 'touch "${STOP_FILE}"' USR1
"""
_AFTER_REQUEUE = f"""\
if [ -s "${STOP_FILE}" ] && ! $terminated; then
    echo "# Saved at $(date); asking to be requeued" >>"$log"
    trap - TERM
    scontrol requeue Incomplete "$SLURM_JOB_ID" && exit 0
fi
"""


@dataclass(frozen=True)
class JobScript:
    """One submission, and its files."""

    request: Request
    numbers: dict[int, int]  # the job number of each task
    stem: Path

    @classmethod
    def of(cls, request: Request, numbers: list[int]) -> "JobScript":
        log = request.log_of("").absolute()
        name = re.sub(r"^(?![A-Za-z])|[^\w.-]", "_", log.stem.strip("."), flags=re.ASCII)
        # Grid Engine takes only ranges, so a choice with gaps is numbered afresh.
        first = numbers[0] if numbers[-1] - numbers[0] < len(numbers) else 1
        stem = side_folder(log) / f"{name[:100]}.{uuid.uuid4().hex[:8]}"
        return cls(request, dict(enumerate(numbers, first)), stem)

    @property
    def is_array(self) -> bool:
        return self.request.name is not None

    @property
    def path(self) -> Path:
        return Path(f"{self.stem}.sh")

    @property
    def own_output(self) -> Path:
        """The log of what the scheduler and path.sh print."""
        return Path(f"{self.stem}.log")

    def log(self, task: int) -> Path:
        return self.request.log_of(self.numbers[task])

    def succeeded(self) -> set[int]:
        """Return the tasks with a marker of success. Listing the folder renews NFS's cache."""
        return {int(marker.suffix[1:]) for marker in self._files("done")}

    def remove_markers(self) -> None:
        for marker in self._files("done") + self._files("stop"):
            marker.unlink(missing_ok=True)

    def text(self, task_variable: str, threads: str, requeue: bool) -> str:
        request = self.request
        renumbered = " ".join(f"[{task}]={n}" for task, n in self.numbers.items() if task != n)
        substitution = _FOR_ARRAYS.format(name=request.name, numbers=renumbered, threads=threads)
        return _SCRIPT.format(
            directory=shlex.quote(str(Path.cwd())),
            own_output=shlex.quote(str(self.own_output)),
            task=f"${task_variable}" if self.is_array else 1,
            stem=shlex.quote(str(self.stem)),
            log=shlex.quote(request.log),
            command=shlex.quote(request.command),
            substitution=substitution if self.is_array else "",
            devices="" if request.gpus() else _WITHOUT_GPU,
            before=_BEFORE_REQUEUE if requeue else "",
            after=_AFTER_REQUEUE if requeue else "",
            threads=threads,
        )

    def _files(self, kind: str) -> list[Path]:
        return list(self.stem.parent.glob(f"{self.stem.name}.{kind}.*"))
