"""Write transcripts as lm-train reads them: one sentence a line, without ids, its tokens apart."""

from dataclasses import dataclass
from pathlib import Path

from asrkit.config import Settings, positional
from asrkit.files import write_text
from asrkit.formats.tables import read_transcripts
from asrkit.text.tokenizers import UnitOptions


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    text: Path = positional("Transcripts in Kaldi's text format.")
    output: Path = positional("The file to write.")


OPTIONS = (Arguments, UnitOptions)


def run(settings: Settings) -> None:
    arguments, tokenizer = settings.get(Arguments), settings.get(UnitOptions).build()
    sentences = filter(None, read_transcripts(arguments.text).values())
    write_text(arguments.output, "".join(" ".join(tokenizer.split(s)) + "\n" for s in sentences))
