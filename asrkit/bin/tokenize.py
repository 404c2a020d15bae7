"""Write transcripts as lm-train reads them: one sentence a line, without ids, its tokens apart."""

from dataclasses import dataclass
from pathlib import Path

from asrkit.config import Settings, option, positional
from asrkit.files import stream_lines
from asrkit.formats.tables import read_transcripts
from asrkit.text.lm_text import write_lm_text
from asrkit.text.normalize import Normalization, NormalizationOptions
from asrkit.text.tokenizers import UnitOptions


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    text: Path = positional("Transcripts in Kaldi's text format.")
    output: Path = positional("The file to write.")
    plain: bool = option(False, "TEXT has one sentence a line, and no ids.")
    normalize_like: Path | None = option(None, "First normalise it as this data directory was.")


OPTIONS = (Arguments, UnitOptions, NormalizationOptions)


def run(settings: Settings) -> None:
    arguments, tokenizer = settings.get(Arguments), settings.get(UnitOptions).build()
    path, like = arguments.text, arguments.normalize_like
    earlier = Normalization.of_directory(like).steps if like else ()
    normalize = Normalization(earlier + settings.get(NormalizationOptions).build().steps)
    lines = stream_lines(path) if arguments.plain else read_transcripts(path).values()
    write_lm_text(arguments.output, lines, normalize, tokenizer)
