"""Make the dictionary from the training transcripts, training --bpemodel first for pieces."""

from dataclasses import dataclass
from pathlib import Path

from asrkit.app.dictionary import DictionaryOptions, write_dictionary
from asrkit.app.outputs import Outputs, one_file
from asrkit.config import Settings, positional
from asrkit.provenance.guard import Output
from asrkit.text.tokenizers import UnitOptions


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    text: Path = positional("The training transcripts, in Kaldi's text format.")
    dict: Path = positional("The dictionary to write.")


def _piece_model(path: Path, settings: Settings) -> list[Output]:
    return [path] if settings.get(UnitOptions).are_pieces else []


OPTIONS = (Arguments, UnitOptions, DictionaryOptions)
OUTPUTS: Outputs = {"dict": one_file, "bpemodel": _piece_model}


def run(settings: Settings) -> None:
    arguments, units = settings.get(Arguments), settings.get(UnitOptions)
    write_dictionary(arguments.text, arguments.dict, units, settings.get(DictionaryOptions))
