"""Make the dictionary from the training transcripts, training --bpemodel first for pieces."""

import logging
from dataclasses import dataclass
from pathlib import Path

from asrkit.config import Settings, option, positional
from asrkit.errors import UserError
from asrkit.files import atomic_write
from asrkit.formats.tables import read_transcripts
from asrkit.formats.vocabulary import Vocabulary
from asrkit.text.pieces import train_pieces
from asrkit.text.tokenizers import UnitOptions

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    text: Path = positional("The training transcripts, in Kaldi's text format.")
    dict: Path = positional("The dictionary to write.")
    nbpe: int = option(500, "The number of pieces, for bpe and unigram.", at_least=1)
    pretrained: str | None = option(None, "A model to be fine-tuned, whose letters are added.")


OPTIONS = (Arguments, UnitOptions)


def run(settings: Settings) -> None:
    arguments, units = settings.get(Arguments), settings.get(UnitOptions)
    sentences = list(filter(None, read_transcripts(arguments.text).values()))
    if not sentences:
        raise UserError("holds no transcripts", where=arguments.text)
    if units.are_pieces:
        path = units.piece_model()
        model = train_pieces(sentences, units.units, arguments.nbpe, units.symbols())
        with atomic_write(path) as file:
            file.write(model)
    tokenizer = units.build()
    tokens = {token for text in sentences for token in tokenizer.split(text)}
    if arguments.pretrained and units.units == "char":
        from asrkit.families.registry import hub_letters  # which imports torch

        tokens |= hub_letters(arguments.pretrained, tokens)
    vocabulary = Vocabulary.of_units(tokens)
    vocabulary.write(arguments.dict)
    logger.info("%s: %d tokens", arguments.dict, len(vocabulary) - 2)
