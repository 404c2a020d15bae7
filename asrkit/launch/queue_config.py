"""conf/slurm.conf and conf/queue.conf, which turn a launcher's options into a scheduler's."""

import os
import re
import shlex
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field

from asrkit.errors import UserError

_LINE = re.compile(
    r"command\s+(?P<command>.+)"
    r"|default\s+(?P<defaulted>[\w-]+)=(?P<default>\S+)"
    r"|option\s+(?P<name>[\w-]+)=(?P<value>\S+)(?P<text>.*)"
)
_FORMS = "Write 'command TEXT', 'option NAME=* TEXT', 'option NAME=VALUE TEXT' or 'default NAME=X'."


@dataclass
class QueueConfig:
    source: str
    command: list[str] = field(default_factory=list)
    defaults: dict[str, str] = field(default_factory=dict)
    options: dict[tuple[str, str], list[str]] = field(default_factory=dict)

    @classmethod
    def parse(cls, text: str, source: str, strict: bool) -> "QueueConfig":
        """Parse a config. A wildcard that drops its value is refused if `strict`, or warned of."""
        config = cls(source)
        for number, whole_line in enumerate(text.split("\n"), 1):
            if line := whole_line.partition("#")[0].strip():
                config._add(line, f"{source}:{number}", strict)
        if not config.command:
            cure = "Add one, such as 'command sbatch' or 'command qsub -cwd'."
            raise UserError("it has no 'command' line", where=source, cure=cure)
        return config

    def _add(self, line: str, where: str, strict: bool) -> None:
        if not (match := _LINE.fullmatch(line)):
            raise UserError(f"'{line}' is not understood", where=where, cure=_FORMS)
        if match["command"]:
            self.command = _words(match["command"], where)
        elif match["default"]:
            self.defaults[key_of(match["defaulted"])] = match["default"]
        else:
            if match["value"] == "*" and "$0" not in match["text"]:
                problem = UserError("this line has no $0 to take the value", where=where)
                if strict:
                    raise problem
                print(f"warning: {problem}", file=sys.stderr)
            self.options[key_of(match["name"]), match["value"]] = _words(match["text"], where)

    def translate(self, given: Mapping[str, str]) -> list[str]:
        """The submit command for these options, named as in the file."""
        command = list(self.command)
        # The last flag wins, and --time should win over the limit that a line for GPUs sets.
        for name, value in sorted({**self.defaults, **given}.items(), key=lambda o: o[0] == "time"):
            words = self.options.get((name, value), self.options.get((name, "*")))
            if words is None:
                raise UserError(
                    f"no line says what --{name.replace('_', '-')} {value} means",
                    where=self.source,
                    cure=f"Add 'option {name}=* ...' to a config, or leave the option out.",
                )
            command += [word.replace("$0", value) for word in words]
        return command


def key_of(flag: str) -> str:
    return flag.lstrip("-").replace("-", "_")


def _words(text: str, where: str) -> list[str]:
    try:
        return [os.path.expandvars(word) for word in shlex.split(text)]
    except ValueError:
        raise UserError("a quotation is not closed", where=where) from None
