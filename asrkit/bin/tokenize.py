"""Write transcripts as lm-train reads them: one sentence a line, without ids, its tokens apart."""

from dataclasses import dataclass
from pathlib import Path

from asrkit.config import Settings, option, positional
from asrkit.files import read_text, write_text
from asrkit.formats.tables import read_transcripts
from asrkit.text.normalize import NormalizationOptions
from asrkit.text.tokenizers import UnitOptions


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    text: Path = positional("Transcripts in Kaldi's text format.")
    output: Path = positional("The file to write.")
    plain: bool = option(False, "TEXT has one sentence a line, and no ids.")


OPTIONS = (Arguments, UnitOptions, NormalizationOptions)


def run(settings: Settings) -> None:
    arguments, tokenizer = settings.get(Arguments), settings.get(UnitOptions).build()
    path, normalize = arguments.text, settings.get(NormalizationOptions).build()
    lines = read_text(path).split("\n") if arguments.plain else read_transcripts(path).values()
    sentences = filter(None, map(normalize, lines))
    write_text(arguments.output, "".join(" ".join(tokenizer.split(s)) + "\n" for s in sentences))
