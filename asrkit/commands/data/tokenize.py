"""Write transcripts as lm-train reads them: one sentence a line, without ids, its tokens apart."""

from dataclasses import dataclass
from pathlib import Path

from asrkit.commands.outputs import Outputs, one_file
from asrkit.commands.steps import Step, given_files, table_sources
from asrkit.config import Settings, option, positional
from asrkit.files import atomic_write, stream_lines
from asrkit.formats.tables import read_table
from asrkit.provenance.ledger import Ledger
from asrkit.stored.made_from import Source
from asrkit.text.normalize import Normalization, NormalizationOptions
from asrkit.text.tokenizers import UnitOptions


@dataclass(frozen=True)
class Arguments:
    text: Path = positional("Transcripts in Kaldi's text format.")
    output: Path = positional("The file to write.")
    plain: bool = option(False, "TEXT has one sentence a line, and no ids.")
    normalize_like: Path | None = option(
        None, "A data directory, whose text normalisation TEXT gets first."
    )


OPTIONS = (Arguments, UnitOptions, NormalizationOptions)
OUTPUTS: Outputs = {"output": one_file}


def step(settings: Settings, ledger: Ledger) -> Step:
    options, units = settings.get(Arguments), settings.get(UnitOptions)
    like = table_sources(options.normalize_like, "normalization") if options.normalize_like else []
    unit_files = given_files(nlsyms=units.nlsyms, bpemodel=units.bpemodel)
    return Step([Source("text", options.text), *like, *unit_files])


def run(settings: Settings) -> None:
    arguments, tokenizer = settings.get(Arguments), settings.get(UnitOptions).build()
    path, like = arguments.text, arguments.normalize_like
    earlier = Normalization.of_directory(like or path.parent)
    own = settings.get(NormalizationOptions).build()
    normalize = (earlier if like else earlier.conventions) + own
    lines = stream_lines(path) if arguments.plain else read_table(path).values()
    with atomic_write(arguments.output) as file:
        for sentence in filter(None, map(normalize, lines)):
            file.write(" ".join(tokenizer.split(sentence)).encode() + b"\n")
