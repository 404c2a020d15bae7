"""Compute the global mean and variance statistics of some features, in Kaldi's format."""

from dataclasses import dataclass
from pathlib import Path

from asrkit.commands.outputs import Outputs, one_file
from asrkit.commands.steps import Step
from asrkit.config import Settings, positional
from asrkit.features.cmvn import accumulate
from asrkit.formats.ark import read_matrix, write_matrix
from asrkit.formats.tables import read_table
from asrkit.provenance.ledger import Ledger
from asrkit.stored.made_from import Source


@dataclass(frozen=True)
class Arguments:
    feats_scp: Path = positional("The table of the training set's features.")
    cmvn_ark: Path = positional("The file that gets the statistics.")


OPTIONS = (Arguments,)
OUTPUTS: Outputs = {"cmvn_ark": one_file}


def step(settings: Settings, ledger: Ledger) -> Step:
    return Step([Source("feats_scp", settings.get(Arguments).feats_scp, "scp")])


def run(settings: Settings) -> None:
    arguments = settings.get(Arguments)
    matrices = ((name, read_matrix(at)) for name, at in read_table(arguments.feats_scp).items())
    write_matrix(arguments.cmvn_ark, accumulate(matrices))
