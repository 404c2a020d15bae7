"""Hot words: a phrase on each line, and perhaps its weight after a colon or a tab."""

import re
from pathlib import Path

from asrkit.errors import UserError
from asrkit.files import stream_lines
from asrkit.formats.tables import normalize_text

MOST_PHRASES, LONGEST_PHRASE, MOST_WEIGHT = 100_000, 200, 100
_WEIGHT = re.compile(r"(?:\s:|\t)\s*([-+]?\d*[.,]?\d+)$")


def read_phrases(path: Path) -> dict[str, float]:
    phrases = {}
    for number, line in enumerate(map(str.strip, stream_lines(path)), 1):
        where, given = f"{path}:{number}", _WEIGHT.search(line[-LONGEST_PHRASE:])
        weight = float(given[1].replace(",", ".")) if given else 1.0
        if not 0 < weight <= MOST_WEIGHT:
            raise UserError(f"a weight must be above 0, and at most {MOST_WEIGHT}", where=where)
        if (
            len(phrase := normalize_text(line.removesuffix(given[0] if given else "")))
            > LONGEST_PHRASE
        ):
            raise UserError(f"a phrase may have {LONGEST_PHRASE} characters", where=where)
        if phrase:
            phrases[phrase] = weight
        if len(phrases) > MOST_PHRASES:
            raise UserError(f"lists more than {MOST_PHRASES:,} phrases", where=path)
    if not phrases:
        raise UserError("lists no phrases", where=path)
    return phrases
