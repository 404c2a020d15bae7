"""`queue.pl`: jobs under Grid Engine."""

import getpass
import re
from collections.abc import Iterator, Mapping
from typing import ClassVar
from xml.etree import ElementTree

from asrkit.launch.job_script import JobScript
from asrkit.launch.scheduler import Scheduler, Status, Unreachable

# The `failed` codes of sge_status(5) for a job that did run
_FAILURES = {
    "0": "",
    "37": "timed out or out of memory (h_rt, h_cpu or h_vmem)",
    "100": "killed (cancelled, past a limit, or node lost)",
}


class GridEngine(Scheduler):
    launcher = "queue.pl"
    config_file = "conf/queue.conf"
    built_in_config = """
        command qsub -v PATH -cwd -S /bin/bash -j y -l arch=*64*
        option mem=* -l mem_free=$0,ram_free=$0
        option mem=0
        option num_threads=* -pe smp $0
        option num_threads=1
        default gpu=0
        option gpu=0
        option gpu=* -l gpu=$0 -q *.q
    """
    implied_options: ClassVar = {"time": "-l h_rt=$0", "max_jobs_run": "-tc $0"}
    strict_config = True
    task_variable = "SGE_TASK_ID"
    outage = "commlib|unable to (contact|send message to) qmaster|failed receiving gdi"

    def flags(self, script: JobScript, options: Mapping[str, str], command: list[str]) -> list[str]:
        # The script finds its own directory and output, since Grid Engine would expand $ in them.
        flags = ["-terse", "-S", "/bin/bash", "-wd", "/", "-j", "y", "-o", "/dev/null"]
        tasks = f"{min(script.numbers)}-{max(script.numbers)}"
        return [*flags, "-t", tasks] if script.is_array else flags

    def job_id(self, answer: str) -> str | None:
        match = re.search(r"^(?:Your job\S* )?(\d+)\b", answer, re.MULTILINE)
        return match and match[1]

    def find(self, script: JobScript) -> str | None:
        named = (row for row in self._qstat() if row.get("JB_name") == script.path.name)
        return next((row["JB_job_number"] for row in named), None)

    def statuses(self, job: str) -> dict[int, Status]:
        return {
            int(row.get("tasks", 1)): self._give_up(job, row.get("tasks"))
            if "E" in row["state"]
            else Status(ended=False, obstacle="held" if "h" in row["state"] else "")
            for row in self._qstat()
            if row["JB_job_number"] == job
        }

    def history(self, job: str) -> dict[int, Status]:
        records = self.call("qacct", "-j", job)
        found = re.findall(r"^taskid +(\w+).*?^failed +(\d+)[ :]*([^\n]*)", records, re.M | re.S)
        return {
            int(task) if task.isdecimal() else 1: Status(True, _FAILURES.get(code, said.strip()))
            for task, code, said in found
        }

    def cancel(self, job: str) -> None:
        self.call("qdel", job)

    def _qstat(self) -> Iterator[dict[str, str]]:
        """A row for each task of this user's."""
        listing = self.call("qstat", "-xml", "-g", "d", "-s", "prs", "-u", getpass.getuser())
        try:
            root = ElementTree.fromstring(listing)
        except ElementTree.ParseError:
            raise Unreachable("qstat's answer is not whole") from None
        return ({item.tag: item.text or "" for item in job} for job in root.iter("job_list"))

    def _give_up(self, job: str, task: str | None) -> Status:
        """Cancel a task in the error state, which would hold one of -tc's places for ever."""
        reason = re.search(r"^error reason.*?\]: (.*)", self.call("qstat", "-j", job), re.MULTILINE)
        self.cancel(f"{job}.{task}" if task else job)
        return Status(True, f"could not start ({reason[1] if reason else 'no reason is given'})")
