"""Write a recipe for your own recordings into a new directory. Then: ./run.sh --data SOURCE"""

import logging
import shlex
from dataclasses import dataclass
from pathlib import Path

from asrkit.commands.outputs import Outputs, only_added_to
from asrkit.config import Settings, positional
from asrkit.errors import UserError
from asrkit.files import write_text
from asrkit.recipes.stages import read_template, utils_directory

logger = logging.getLogger(__name__)
_SCRIPTS = ("cmd.sh", "path.sh", "run.sh")


@dataclass(frozen=True)
class Arguments:
    directory: Path = positional("Where the recipe goes. No file in it is overwritten.")


OPTIONS = (Arguments,)
OUTPUTS: Outputs = {"directory": only_added_to}


def run(settings: Settings) -> None:
    directory = settings.get(Arguments).directory
    for name in (*_SCRIPTS, "utils", "data", "dump", "exp", "fbank"):
        if (directory / name).exists():
            cause = f"already has '{name}', which the recipe would write"
            raise UserError(cause, where=directory, cure="Choose a new directory.")
    for name in _SCRIPTS:
        write_text(directory / name, read_template(f"template/{name}"))
    (directory / "run.sh").chmod(0o755)
    (directory / "conf").mkdir(exist_ok=True)
    (directory / "utils").symlink_to(utils_directory())
    logger.info("Next: %s --data SOURCE", shlex.quote(str(directory.absolute() / "run.sh")))
