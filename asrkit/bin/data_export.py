"""Write a data directory as Lhotse's manifests, for icefall, NeMo and other toolkits.

OUT_DIR gets recordings.jsonl.gz, supervisions.jsonl.gz and cuts.jsonl.gz, which has a cut for each
utterance. The audio stays where it is.
"""

from dataclasses import dataclass
from pathlib import Path

from asrkit.app.lhotse_export import export_to_lhotse
from asrkit.app.outputs import Outputs
from asrkit.config import Settings, positional
from asrkit.provenance.guard import Output


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    data_dir: Path = positional("The data directory to export.")
    out_dir: Path = positional("The folder that gets Lhotse's manifests.")


def _manifests(directory: Path, settings: Settings) -> list[Output]:
    return [directory / f"{kind}.jsonl.gz" for kind in ("recordings", "supervisions", "cuts")]


OPTIONS = (Arguments,)
OUTPUTS: Outputs = {"out_dir": _manifests}


def run(settings: Settings) -> None:
    arguments = settings.get(Arguments)
    export_to_lhotse(arguments.data_dir, arguments.out_dir)
