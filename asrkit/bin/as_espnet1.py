"""ESPnet1's commands, as an adopted recipe calls them."""

import sys
from contextlib import suppress
from typing import NoReturn

from asrkit.bin.main import espnet_script
from asrkit.config import Settings
from asrkit.errors import UserError


def run(command: str) -> NoReturn:
    """Run a command. Training keeps every snapshot by default, since run.sh may average any."""
    arguments = sys.argv[1:]
    with suppress(UserError, OSError):  # which the command itself reports
        given = Settings.from_command_line(arguments, classes=())
        if command.endswith("-train") and not given.first_given("keep_snapshots"):
            arguments = ["--keep-snapshots=0", *arguments]
    sys.exit(espnet_script(command, arguments))
