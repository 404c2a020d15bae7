"""From training transcripts to a dictionary and, for word pieces, a sentencepiece model."""

import logging
from dataclasses import dataclass
from pathlib import Path

from asrkit.config import option
from asrkit.errors import UserError
from asrkit.files import atomic_write
from asrkit.formats.tables import read_transcripts
from asrkit.formats.vocabulary import Vocabulary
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
