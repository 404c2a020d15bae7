"""The command line that all of Kaldi's launchers share.

<launcher> [options] [NAME=a:b] <log> <command words...>
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from asrkit.errors import UserError
from asrkit.launch import logs

_RANGE = re.compile(r"([A-Za-z_]\w*)=(\d+)(?::(\d+))?")
_VALUES = {"-V": 0, "-pe": 2}  # every other option takes one
# The outcomes in an old log for which `--pick` runs a job again
_PICKS = {"all": (True, False, None), "failed": (False, None), "incomplete": (None,)}


class UsageError(UserError):
    """A malformed command line, which has an exit status of its own."""


@dataclass(frozen=True)
class Request:
    options: list[tuple[str, ...]]
    name: str | None
    numbers: range
    log: str
    command: str

    @classmethod
    def parse(cls, argv: Sequence[str]) -> "Request":
        words, options, name, numbers = list(argv), [], None, range(1, 2)
        while words:
            if words[0].startswith("-"):
                size = 1 + _VALUES.get(words[0], 1)
                options.append(tuple(words[:size]))
                del words[:size]
            elif name is None and (match := _RANGE.fullmatch(words[0])):
                name, numbers = match[1], range(int(match[2]), int(match[3] or match[2]) + 1)
                if not numbers or numbers[0] < 1:
                    raise UsageError(
                        f"invalid range {words[0]}", cure="It needs 1 <= first <= last."
                    )
                del words[0]
            else:
                break
        if len(words) < 2:
            raise UsageError("expected [options] [JOB=1:N] <log file> <command...>")
        if len(numbers) > 1 and str(name) not in words[0]:
            raise UserError(
                f"several jobs would share the log {words[0]}", cure=f"Put {name} in its name."
            )
        return cls(options, name, numbers, words[0], "".join(f"{_quoted(w)} " for w in words[1:]))

    def values(self, *flags: str) -> list[str]:
        return [option[1] for option in self.options if option[0] in flags]

    def log_of(self, number: int | str) -> Path:
        return Path(self.substitute(self.log, number))

    def picked(self) -> list[int]:
        """The numbers of the jobs to run."""
        outcomes = _PICKS[self._choice("--pick", *_PICKS)]
        return [n for n in self.numbers if logs.succeeded(self.log_of(n)) in outcomes]

    def failed_and_not_picked(self) -> dict[int, str]:
        if self._choice("--pick", *_PICKS) != "incomplete":
            return {}
        return {n: state for n in self.numbers if (state := logs.failure(self.log_of(n)))}

    def is_dry_run(self) -> bool:
        return self._choice("--dry-run", "false", "true") == "true"

    def gpus(self) -> int:
        """Return the number of GPUs for each job."""
        count = ["0", *self.values("--gpu")][-1]
        return int(count) if count.isdecimal() else 1  # a config may give it other values

    def max_jobs(self) -> int | None:
        caps = self.values("--max-jobs-run", "-tc")
        if not all(cap.isdecimal() and int(cap) > 0 for cap in caps):
            raise UsageError("--max-jobs-run needs a positive number")
        return min(map(int, caps), default=None)

    def _choice(self, flag: str, default: str, *others: str) -> str:
        if (value := [default, *self.values(flag)][-1]) not in (default, *others):
            raise UsageError(f"{flag} takes {' or '.join([default, *others])}, not '{value}'")
        return value

    def substitute(self, text: str, value: object) -> str:
        return text.replace(self.name, str(value)) if self.name else text


def _quoted(word: str) -> str:
    """Quote a word as Kaldi does. Nothing is escaped, so recipes can pass pipes and variables."""
    if re.fullmatch(r"\S+", word, re.ASCII):
        return word
    return f"'{word}'" if '"' in word else f'"{word}"'
