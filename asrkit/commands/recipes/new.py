"""Write a recipe for your own recordings into a new directory. Then: ./run.sh --data SOURCE"""

import logging
import shlex
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from asrkit.commands.outputs import Outputs, only_added_to
from asrkit.config import Settings, positional
from asrkit.errors import UserError
from asrkit.files import write_text
from asrkit.recipes.stages import utils_directory

logger = logging.getLogger(__name__)


def write_recipe(directory: Path) -> None:
    utils = utils_directory()
    sources = sorted((utils / "template").glob("*.sh"))
    own = [*(source.name for source in sources), "utils", "data", "dump", "exp", "fbank"]
    if taken := [name for name in own if (directory / name).exists()]:
        cause = f"already has '{taken[0]}', which the recipe would write"
        raise UserError(cause, where=directory, cure="Choose a new directory.")
    scripts = shlex.quote(sysconfig.get_path("scripts"))
    for source in sources:
        content = source.read_text(encoding="utf-8").replace("/path/to/bin", scripts)
        write_text(directory / source.name, content)
    (directory / "run.sh").chmod(0o755)
    (directory / "conf").mkdir(exist_ok=True)
    (directory / "utils").symlink_to(utils)
    logger.info("Next: %s --data SOURCE", shlex.quote(str(directory.absolute() / "run.sh")))


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    directory: Path = positional("Where the recipe goes. No file in it is overwritten.")


OPTIONS = (Arguments,)
OUTPUTS: Outputs = {"directory": only_added_to}


def run(settings: Settings) -> None:
    write_recipe(settings.get(Arguments).directory)
