"""Merge and score the data.<job>.json that jobs of asr-recog left. This is score_sclite.sh.

DECODE_DIR gets the same files as from `asrkit decode`, but the hypotheses are scored as they are,
whatever the references' conventions.
"""

from dataclasses import dataclass
from pathlib import Path

from asrkit.app.decode_dir import ReferenceOptions
from asrkit.app.decode_jobs import gather_and_score
from asrkit.config import Settings, option, positional
from asrkit.text.tokenizers import UnitOptions


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    decode_dir: Path = positional("The directory that holds the jobs' results.")
    nlsyms: Path | None = option(None, "Symbols not to score, such as <noise>, one a line.")


OPTIONS = (Arguments, ReferenceOptions)


def run(settings: Settings) -> None:
    arguments = settings.get(Arguments)
    symbols = UnitOptions(nlsyms=arguments.nlsyms).symbols()
    gather_and_score(arguments.decode_dir, symbols, settings.get(ReferenceOptions))
