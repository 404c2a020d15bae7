"""Estimate an n-gram language model with modified Kneser-Ney smoothing, and write it as ARPA.

A model of words is for --word-ngram. One of the tokens that `asrkit tokenize` writes is for
--ngram-model.
"""

import logging
from dataclasses import dataclass
from pathlib import Path

from asrkit.commands.outputs import Outputs, one_file
from asrkit.commands.steps import Step
from asrkit.config import Settings, option, positional
from asrkit.provenance.ledger import Ledger
from asrkit.stored.made_from import Source
from asrkit.text.kneser_ney import estimate
from asrkit.text.lm_text import read_sentences

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Arguments:
    text: Path = positional("The text: one sentence a line, without ids.")
    arpa: Path = positional("The ARPA file to write, gzipped if its name ends in .gz.")
    order: int = option(3, "The n-gram's order: 3 is a trigram.", at_least=1, at_most=10)


OPTIONS = (Arguments,)
OUTPUTS: Outputs = {"arpa": one_file}
TO_SAVE_MEMORY = "Lower --order, or estimate the model with KenLM's lmplz, which works on disk."


def step(settings: Settings, ledger: Ledger) -> Step:
    options = settings.get(Arguments)
    return Step([Source("text", options.text)], settings={"order": options.order})


def run(settings: Settings) -> None:
    arguments = settings.get(Arguments)
    model = estimate(read_sentences(arguments.text), arguments.order)
    model.write(arguments.arpa)
    sizes = (f"{count:,} {order}-grams" for order, count in model.counts().items())
    logger.info("%s: %s", arguments.arpa, ", ".join(sizes))
