"""A running recipe as Python sees it: the variables of run.sh, and its shell functions to call.

The other side is utils/in_python.sh. Python writes no shell: it hands the recipe's own definitions
back to bash, so the stages and their names exist once.
"""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryFile

from asrkit.config import sources
from asrkit.errors import UserError

DECODING = 5  # the stage


@dataclass(frozen=True)
class Recipe:
    definitions: str  # of the variables and functions, as bash's `declare` lists them
    variables: Mapping[str, Sequence[str]]  # each as an array: a plain variable has one element
    changes: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, sent: bytes) -> "Recipe":
        """Read what `in_python` sends."""
        definitions, *words = os.fsdecode(sent).split("\0")
        if not words:
            raise UserError("only a recipe's run.sh can ask for this")
        variables: dict[str, list[str]] = {}
        for name, value in zip(words[::2], words[1::2], strict=False):
            variables.setdefault(name, []).append(value)
        return cls(definitions, variables)

    def __getitem__(self, name: str) -> str:
        if name in self.changes:
            return self.changes[name]
        if name not in self.variables:
            raise UserError(f"run.sh must set {name} before it calls the shared stages")
        return self.variables[name][0]

    def get(self, name: str, default: str = "") -> str:
        return self[name] if name in self.variables else default

    def is_on(self, name: str) -> bool:
        return self[name] == "true"

    def number(self, name: str) -> int:
        if not self[name].removeprefix("-").isdecimal():
            raise UserError(f"--{name.replace('_', '-')} takes a whole number, not '{self[name]}'")
        return int(self[name])

    @property
    def training_flags(self) -> dict[str, str]:
        """The options that run.sh was given for every training of the recogniser, by name."""
        flags = (word[2:].partition("=") for word in self.variables.get("train_options", []))
        return {name.replace("-", "_"): value for name, _, value in flags}

    def changed(self, **values: str) -> "Recipe":
        """The same recipe with other values. Names that followed from the old ones stay."""
        return replace(self, changes={**self.changes, **values})

    def run(self, *command: object) -> None:
        """Call one of the recipe's functions, or a program.

        If it fails it has said why, and this raises `CalledProcessError`.
        """
        self._call(command, None)

    def ask(self, *command: object) -> str:
        """Return the line that one of the recipe's functions prints."""
        return os.fsdecode(self._call(command, subprocess.PIPE)).removesuffix("\n")

    def _call(self, command: Sequence[object], stdout: int | None) -> bytes:
        words = [*(f"{name}={value}" for name, value in self.changes.items()), *map(str, command)]
        sys.stdout.flush()
        # Unlike an argument a file may have any length, and unlike a pipe bash reads it in blocks.
        with TemporaryFile() as file:
            file.write(os.fsencode(self.definitions))
            file.seek(0)
            script = f'. /dev/fd/{file.fileno()} && from_python "$@"'
            argv = ["bash", "-O", "extglob", "-c", script, "run.sh", *words]
            process = subprocess.Popen(
                argv, stdin=subprocess.DEVNULL, stdout=stdout, pass_fds=[file.fileno()]
            )
        try:
            printed, _ = process.communicate()
        finally:
            process.wait()  # after Ctrl-C, training is still saving
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, argv)
        return printed


def configured(config: str, *names: str) -> str:
    """An option's value in a config file, if the file is there and has it."""
    given = sources.from_file(Path(config)) if Path(config).is_file() else []
    return next((item.words[0] for item in given if item.name in names and item.words), "")
