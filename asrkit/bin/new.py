"""Write a recipe for your own recordings into a new directory. Then: ./run.sh --data SOURCE"""

from dataclasses import dataclass
from pathlib import Path

from asrkit.app.new_recipe import write_recipe
from asrkit.app.outputs import Outputs, only_added_to
from asrkit.config import Settings, positional


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    directory: Path = positional("Where the recipe goes. No file in it is overwritten.")


OPTIONS = (Arguments,)
OUTPUTS: Outputs = {"directory": only_added_to}


def run(settings: Settings) -> None:
    write_recipe(settings.get(Arguments).directory)
