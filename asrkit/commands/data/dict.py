"""Make the dictionary from the training transcripts, training --bpemodel first for pieces."""

import logging
from dataclasses import dataclass
from pathlib import Path

from asrkit.commands.outputs import Outputs, one_file
from asrkit.commands.steps import (
    Step,
    given_files,
)
from asrkit.config import Settings, option, positional
from asrkit.errors import UserError
from asrkit.files import atomic_write
from asrkit.formats.tables import read_transcripts
from asrkit.formats.vocabulary import Vocabulary
from asrkit.provenance.guard import Output
from asrkit.provenance.ledger import Ledger
from asrkit.text.pieces import train_pieces
from asrkit.text.tokenizers import UnitOptions

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class DictionaryOptions:
    """Vocabulary"""

    nbpe: int = option(
        500,
        "The number of word pieces, with --units bpe or unigram.",
        at_least=1,
        at_most=1_000_000,
    )
    pretrained: str | None = option(
        None, "A pretrained model to be fine-tuned, whose letters are added to character units."
    )


def write_dictionary(
    text: Path, path: Path, units: UnitOptions, options: DictionaryOptions
) -> None:
    sentences = list(filter(None, read_transcripts(text).values()))
    if not sentences:
        raise UserError("holds no transcripts", where=text)
    if units.are_pieces:
        model_path = units.piece_model()
        model = train_pieces(sentences, units.units, options.nbpe, units.symbols())
        with atomic_write(model_path) as file:
            file.write(model)
    tokenizer = units.build()
    tokens = {token for sentence in sentences for token in tokenizer.split(sentence)}
    if options.pretrained and units.units == "char":
        from asrkit.families.registry import hub_family  # which imports torch

        tokens |= hub_family(options.pretrained).letters_to_keep(options.pretrained, tokens)
    vocabulary = Vocabulary.of_units(tokens)
    vocabulary.write(path)
    logger.info("%s: %d tokens", path, len(vocabulary) - 2)


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    text: Path = positional("The training transcripts, in Kaldi's text format.")
    dict: Path = positional("The dictionary to write.")


def _piece_model(path: Path, settings: Settings) -> list[Output]:
    return [path] if settings.get(UnitOptions).are_pieces else []


OPTIONS = (Arguments, UnitOptions, DictionaryOptions)
OUTPUTS: Outputs = {"dict": one_file, "bpemodel": _piece_model}


def step(settings: Settings, ledger: Ledger) -> Step:
    options, units = settings.get(Arguments), settings.get(UnitOptions)
    pieces = [units.bpemodel] if units.bpemodel and units.units in ("bpe", "unigram") else []
    return Step([options.dict, *pieces], given_files(text=options.text, nlsyms=units.nlsyms))


def run(settings: Settings) -> None:
    arguments, units = settings.get(Arguments), settings.get(UnitOptions)
    write_dictionary(arguments.text, arguments.dict, units, settings.get(DictionaryOptions))
