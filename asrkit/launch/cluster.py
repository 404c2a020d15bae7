"""The launcher of a cluster, for any scheduler."""

import os
import shlex
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from asrkit.files import atomic_write, read_text
from asrkit.launch import outcome
from asrkit.launch.children import forwarding_signals
from asrkit.launch.job_script import JobScript
from asrkit.launch.queue_config import QueueConfig, key_of
from asrkit.launch.request import Request, UsageError
from asrkit.launch.scheduler import Scheduler
from asrkit.launch.watch import Stopped, Watch

CANCELLED = 2  # Kaldi's exit status after Ctrl-C
_OWN_OPTIONS = ("config", "pick", "dry_run")


def main(scheduler: Scheduler, argv: Sequence[str]) -> int:
    return outcome.exit_status(scheduler.launcher, lambda: _launch(scheduler, Request.parse(argv)))


def _launch(scheduler: Scheduler, request: Request) -> int:
    if not (numbers := request.picked()):
        outcome.require_success(request, {})
        return 0
    script, options = JobScript.of(request, numbers), _long_options(request)
    command = _submit_command(scheduler, script, options)
    text = script.text(scheduler.task_variable, _threads(request), "requeue" in options)
    if request.is_dry_run():
        print(f"{text}# Submitted with:\n# {shlex.join(command)}")
        return 0
    with atomic_write(script.path) as file:
        file.write(os.fsencode(text))
    for task in script.numbers:  # The script appends, so that a requeued job keeps its past.
        script.log(task).parent.mkdir(parents=True, exist_ok=True)
        script.log(task).unlink(missing_ok=True)
    with forwarding_signals() as signals:
        watch = Watch(scheduler, script, lambda: signals.stopping)
        try:
            watch.submit(command)
            watch.wait()
        except Stopped:
            watch.cancel()
            return CANCELLED
    script.remove_markers()
    failures = {script.numbers[task]: cause for task, cause in watch.failures.items()}
    outcome.require_success(request, failures, script.own_output)
    return 0


def _long_options(request: Request) -> dict[str, str]:
    options = {key_of(flag): rest[0] for flag, *rest in request.options if flag.startswith("--")}
    options.pop("max_jobs_run", None)
    if (cap := request.max_jobs()) and request.name:  # qsub refuses it for a single job
        options["max_jobs_run"] = str(cap)
    if not options.get("requeue", "0").isdecimal():
        raise UsageError("--requeue takes the seconds of warning before the time limit")
    return options


def _threads(request: Request) -> str:
    slots = [option[2] for option in request.options if option[0] == "-pe"]
    return ["1", *filter(str.isdecimal, slots + request.values("--num-threads"))][-1]


def _submit_command(scheduler: Scheduler, script: JobScript, options: dict[str, str]) -> list[str]:
    own = _OWN_OPTIONS + scheduler.own_options
    config = _read_config(scheduler, options.get("config"))
    translated = config.translate({n: value for n, value in options.items() if n not in own})
    short = (option for option in script.request.options if not option[0].startswith(("--", "-tc")))
    flags = scheduler.flags(script, options, translated)
    return [*translated, *flags, *chain(*short), str(script.path)]


def _read_config(scheduler: Scheduler, given: str | None) -> QueueConfig:
    path = Path(given or scheduler.config_file)
    if given or path.exists():
        text, source = read_text(path), str(path)
    else:
        text, source = scheduler.built_in_config, f"the built-in config (there is no {path})"
    config = QueueConfig.parse(text, source, scheduler.strict_config)
    for name, words in scheduler.implied_options.items():
        config.options.setdefault((name, "*"), words.split())
    return config
