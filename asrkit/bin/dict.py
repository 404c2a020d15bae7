"""Make the dictionary from the training transcripts, training --bpemodel first for pieces."""

from dataclasses import dataclass
from pathlib import Path

from asrkit.app.dictionary import DictionaryOptions, write_dictionary
from asrkit.config import Settings, positional
from asrkit.text.tokenizers import UnitOptions


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    text: Path = positional("The training transcripts, in Kaldi's text format.")
    dict: Path = positional("The dictionary to write.")


OPTIONS = (Arguments, UnitOptions, DictionaryOptions)


def run(settings: Settings) -> None:
    arguments, units = settings.get(Arguments), settings.get(UnitOptions)
    write_dictionary(arguments.text, arguments.dict, units, settings.get(DictionaryOptions))
