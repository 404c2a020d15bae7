"""Write a data directory for other toolkits, as Lhotse's manifests or as WebDataset's shards.

For Lhotse, icefall and NeMo, OUT_DIR gets recordings.jsonl.gz, supervisions.jsonl.gz and
cuts.jsonl.gz, which has a cut for each utterance. The audio stays where it is. Shards hold it, ten
hours each, with a .txt and a .json for each utterance.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from asrkit.audio.survey import survey
from asrkit.commands.data.lhotse_export import MANIFESTS, write_manifests
from asrkit.commands.data.shard_export import write_shards
from asrkit.commands.outputs import Output, Outputs
from asrkit.config import Settings, option, positional
from asrkit.errors import UserError
from asrkit.formats.inspection import read_data_tables
from asrkit.provenance.guard import Unforeseen


@dataclass(frozen=True)
class Arguments:
    data_dir: Path = positional("The data directory to export.")
    out_dir: Path = positional("The folder that gets the manifests or the shards.")
    format: Literal["lhotse", "webdataset"] = option("lhotse", "The format to write.")


def _files(directory: Path, settings: Settings) -> list[Output]:
    if settings.get(Arguments).format == "webdataset":
        return [Unforeseen(directory)]
    return [directory / f"{kind}.jsonl.gz" for kind in MANIFESTS]


OPTIONS = (Arguments,)
OUTPUTS: Outputs = {"out_dir": _files}


def run(settings: Settings) -> None:
    options = settings.get(Arguments)
    data = read_data_tables(options.data_dir)
    if not data.recordings:
        raise UserError("has no wav.scp", where=options.data_dir, cure="Features are not exported.")
    found = survey(data)
    found.raise_problems()
    write = write_shards if options.format == "webdataset" else write_manifests
    write(data, found, options.out_dir)
