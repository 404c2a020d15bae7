"""Submitting a job script, and waiting until each of its tasks has succeeded or failed."""

import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

from asrkit.errors import UserError
from asrkit.launch import logs
from asrkit.launch.job_script import JobScript
from asrkit.launch.scheduler import Refused, Scheduler, Status, Unreachable

T = TypeVar("T")
_OUTAGE_SECONDS = 900  # for which a silent scheduler is tried again
_LAG_SECONDS = 60  # for a task's last writes to cross NFS, and to reach the accounts
_LOOK_SECONDS = 0.2, 5.0  # the least and the most between looks for markers
_ASK_SECONDS = 1.0, 30.0  # and between questions to the scheduler, which has other users


class Stopped(Exception):
    """The user has asked to stop."""


@dataclass
class Watch:
    scheduler: Scheduler
    script: JobScript
    stopping: Callable[[], bool]
    job: str | None = None
    failures: dict[int, str] = field(default_factory=dict)
    _gone_since: dict[int, float] = field(default_factory=dict)
    _said: set[str] = field(default_factory=set)

    def submit(self, command: Sequence[str]) -> None:
        tried = False

        def attempt() -> str:
            nonlocal tried
            # A request whose answer was lost may have been carried out all the same.
            if tried and (job := self.scheduler.find(self.script)):
                return job
            tried = True
            if job := self.scheduler.job_id(answer := self.scheduler.call(*command)):
                return job
            raise UserError(f"there is no job id in {command[0]}'s answer '{answer.strip()}'")

        self.job = self._patiently(attempt, Unreachable)

    def wait(self) -> None:
        """Wait for every task, and fill `failures`. Only a marker tells of success."""
        began = asked = time.monotonic()
        while self._open_tasks():
            age = time.monotonic() - began
            if time.monotonic() - asked >= _interval(age, *_ASK_SECONDS):
                self._patiently(self._ask, UserError)
                asked = time.monotonic()
            self._sleep(_interval(age / 5, *_LOOK_SECONDS))
        for task in self.script.succeeded():
            self.failures.pop(task, None)

    def cancel(self) -> None:
        try:
            with suppress(Refused):  # it has ended already
                if self.job:
                    self.scheduler.cancel(self.job)
            self._say_once(f"cancelled job {self.job}" if self.job else "stopped before submitting")
        except Unreachable as error:
            self._say_once(f"job {self.job} could not be cancelled: {error}")

    def _open_tasks(self) -> set[int]:
        return self.script.numbers.keys() - self.script.succeeded() - self.failures.keys()

    def _ask(self) -> None:
        assert self.job
        if not self._open_tasks():  # they may finish while the scheduler is away
            return
        statuses, tasks = self.scheduler.statuses(self.job), self._open_tasks()
        if tasks - statuses.keys():
            with suppress(Refused):
                statuses = self.scheduler.history(self.job) | statuses
        for task in tasks:
            if failure := self._failure(task, statuses.get(task)):
                self.failures[task] = failure

    def _failure(self, task: int, status: Status | None) -> str | None:
        if status and not status.ended:
            self._gone_since.pop(task, None)
            if status.obstacle:
                self._say_once(f"job {self.job} is waiting: {status.obstacle}")
            return None
        if status and status.failure not in ("", "failed"):
            return status.failure
        if failure := logs.failure(self.script.log(task)):
            return failure
        if time.monotonic() - self._gone_since.setdefault(task, time.monotonic()) < _LAG_SECONDS:
            return None
        return "ended without finishing its log" if status else "vanished from the queue"

    def _patiently(self, action: Callable[[], T], passing: type[UserError]) -> T:
        began = time.monotonic()
        while True:
            try:
                return action()
            except passing as error:
                if (age := time.monotonic() - began) > _OUTAGE_SECONDS:
                    cure = f"Job {self.job} may still be running." if self.job else ""
                    raise UserError(f"after {age / 60:.0f} minutes, {error}", cure=cure) from None
                self._say_once(f"{error}; trying again")
                self._sleep(_interval(age * 5, *_ASK_SECONDS))

    def _sleep(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while not self.stopping():
            if time.monotonic() >= until:
                return
            time.sleep(0.1)
        raise Stopped

    def _say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            print(f"{self.scheduler.launcher}: {message}", file=sys.stderr, flush=True)


def _interval(age: float, minimum: float, maximum: float) -> float:
    """Return the seconds to wait, which add about a tenth to a job's time."""
    return min(max(age / 10, minimum), maximum)
