"""The command line that all of Kaldi's launchers share.

<launcher> [options] [NAME=a:b] <log> <command words...>
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from asrkit.errors import UserError

_RANGE = re.compile(r"([A-Za-z_]\w*)=(\d+)(?::(\d+))?")
_VALUES = {"-V": 0, "-pe": 2}  # every other option takes one


class UsageError(UserError):
    """A malformed command line, which has an exit status of its own."""


@dataclass(frozen=True)
class Job:
    command: str
    log: Path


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

    def jobs(self) -> list[Job]:
        return [
            Job(self.substitute(self.command, number), Path(self.substitute(self.log, number)))
            for number in self.numbers
        ]

    def substitute(self, text: str, value: object) -> str:
        return text.replace(self.name, str(value)) if self.name else text


def _quoted(word: str) -> str:
    """Kaldi's quoting. It escapes nothing, so that recipes can pass pipes and variables."""
    if re.fullmatch(r"\S+", word, re.ASCII):
        return word
    return f"'{word}'" if '"' in word else f'"{word}"'
