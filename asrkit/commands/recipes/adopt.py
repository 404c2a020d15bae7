"""Make an ESPnet1 recipe run where it stands, without Kaldi. Then: ./run.sh

First it lists what the recipe calls or configures that asrkit lacks. Then it writes path.sh, and
links asrkit's scripts into utils/ and steps/. Whatever is in their way moves to before_asrkit/.
"""

from dataclasses import dataclass
from pathlib import Path

from asrkit.commands.catalog import check_arguments
from asrkit.commands.outputs import Outputs, only_added_to
from asrkit.commands.recipes.recipe_review import Review, listing
from asrkit.config import Settings, option, positional
from asrkit.recipes.adoption import adopt
from asrkit.recipes.gaps import Kind


@dataclass(frozen=True)
class Arguments:
    recipe_dir: Path = positional("The directory that holds run.sh.")
    dry_run: bool = option(
        False, "Only list what asrkit lacks, and end with status 1 if the recipe uses any of it."
    )


OPTIONS = (Arguments,)
OUTPUTS: Outputs = {"recipe_dir": only_added_to}


def run(settings: Settings) -> int:
    arguments = settings.get(Arguments)
    gaps = Review(arguments.recipe_dir, check_arguments).gaps()
    print(listing(gaps), end="", flush=True)
    if arguments.dry_run:
        return int(any(gap.kind in (Kind.LACKING, Kind.REFUSED) for gap in gaps))
    adopt(arguments.recipe_dir.resolve())
    return 0
