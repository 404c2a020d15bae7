"""What a launcher needs of a scheduler."""

import os
import re
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from asrkit.errors import UserError
from asrkit.launch.job_script import JobScript

_ANSWER_SECONDS = 300


class Unreachable(UserError):
    """The scheduler gave no answer, and may give one later."""


class Refused(UserError):
    """The scheduler answered with an error."""


@dataclass(frozen=True)
class Status:
    """A task as the scheduler sees it."""

    ended: bool
    failure: str = ""  # such as "timed out"
    obstacle: str = ""  # why it waits, unless that is only for its turn


class Scheduler(ABC):
    launcher: ClassVar[str]
    config_file: ClassVar[str]
    built_in_config: ClassVar[str]
    implied_options: ClassVar[Mapping[str, str]]  # `option NAME=*` lines that a config may lack
    strict_config: ClassVar[bool]
    own_options: ClassVar[tuple[str, ...]] = ()  # those that no config line translates
    task_variable: ClassVar[str]
    outage: ClassVar[str]  # matches the errors that are worth another try

    @abstractmethod
    def flags(self, script: JobScript, options: Mapping[str, str], command: list[str]) -> list[str]:
        """Return the flags that are needed beyond `command`, which the config gives."""

    @abstractmethod
    def job_id(self, answer: str) -> str | None:
        """Return the job's id from the submit command's output."""

    @abstractmethod
    def find(self, script: JobScript) -> str | None:
        """The id of this script's job, if it has been submitted."""

    @abstractmethod
    def statuses(self, job: str) -> dict[int, Status]:
        """The tasks that the scheduler still knows. A job that is no array is task 1."""

    @abstractmethod
    def history(self, job: str) -> dict[int, Status]:
        """The tasks that have ended, from the accounts, which a site may not keep."""

    @abstractmethod
    def cancel(self, job: str) -> None: ...

    def environment(self) -> dict[str, str]:
        return dict(os.environ)

    def call(self, *command: str) -> str:
        try:
            done = subprocess.run(
                command,
                env=self.environment(),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_ANSWER_SECONDS,
                start_new_session=True,  # Ctrl-C must not cost us the id of a job to cancel
            )
        except subprocess.TimeoutExpired:
            raise Unreachable(f"{command[0]} gives no answer") from None
        except OSError as error:
            cure = "Run this on a node that submits jobs, or choose 'local' in cmd.sh."
            raise Refused(f"{command[0]} cannot be run ({error.strerror})", cure=cure) from None
        if done.returncode:
            said = " ".join((done.stderr or done.stdout).split())
            kind = Unreachable if re.search(self.outage, said, re.IGNORECASE) else Refused
            raise kind(f"{command[0]} failed: {said.rstrip('.')}")
        return done.stdout
