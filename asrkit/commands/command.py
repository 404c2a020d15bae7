"""What a command's module declares, and how its arguments are read."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from types import ModuleType
from typing import Any

from asrkit.commands.inputs import Inputs
from asrkit.commands.outputs import Outputs
from asrkit.commands.steps import Step
from asrkit.config import Settings
from asrkit.config.help import as_text
from asrkit.config.settings import CommonOptions
from asrkit.provenance.ledger import Ledger


@dataclass(frozen=True)
class Command:
    """A subcommand. Its module's docstring is its help, and the module defines the other fields.

    A module reads in this order: its option classes, the fields in capitals, `step`, `run`, and
    their helpers.
    """

    name: str
    description: str
    run: Callable[[Settings], int | None]  # does the work, and may return an exit status
    OPTIONS: Sequence[type]
    OUTPUTS: Outputs  # the options that name what it writes. Every other path is an input
    INPUTS: Inputs = field(default_factory=dict)  # those that stand for unusual files
    INERT: Sequence[str] = ()  # ESPnet1's and Kaldi's keys that are accepted, and change nothing
    TO_SAVE_MEMORY: str = "Give it less at once, or a larger machine."
    step: Callable[[Settings, Ledger], Step | None] | None = None  # what outputs are made from
    # Where a model or an objective brings options: those of every built-in one, those of the
    # chosen ones, and those that may be given although they are not chosen.
    PLUGIN_OPTIONS: Sequence[type] = ()
    plugin_options: Callable[[Settings], Sequence[type]] | None = None
    unchosen_options: Callable[[Settings], Sequence[type]] | None = None

    @classmethod
    def of(cls, name: str, module: ModuleType) -> "Command":
        declared: dict[str, Any] = vars(module) | {
            "name": name,
            "description": inspect.getdoc(module),
        }
        return cls(**{f.name: declared[f.name] for f in fields(cls) if f.name in declared})

    @property
    def documented_options(self) -> list[type]:
        """The option classes of the command, and of all its built-in plugins."""
        return [*self.OPTIONS, *self.PLUGIN_OPTIONS, CommonOptions]

    def help(self, arguments: Sequence[str]) -> str:
        _, known = self.option_classes(arguments)
        return as_text(f"asrkit {self.name}", self.description, known)

    def parse(
        self, arguments: Sequence[str], before_checks: Callable[[Settings], None] | None = None
    ) -> tuple[Settings, list[type]]:
        """Return the settings and the option classes that they choose, or refuse any mistake."""
        chosen, known = self.option_classes(arguments)
        settings = Settings.from_command_line(arguments, known)
        if before_checks:
            before_checks(settings)
        settings.refuse_unknown(known, self.INERT)
        for options in chosen:
            settings.get(options)
        return settings, chosen

    def option_classes(self, arguments: Sequence[str]) -> tuple[list[type], list[type]]:
        """Return those that these arguments choose, and all whose options may be given."""
        chosen = [*self.OPTIONS, CommonOptions]
        if self.plugin_options:
            chosen += self.plugin_options(Settings.from_command_line(arguments, chosen))
        known = list(chosen)
        if self.unchosen_options:
            known += self.unchosen_options(Settings.from_command_line(arguments, chosen))
        return chosen, known
