"""Hot words: a phrase on each line, and perhaps its weight after a colon or a tab."""

import re
from pathlib import Path

from asrkit.errors import UserError
from asrkit.files import stream_lines
from asrkit.formats.tables import normalize_text

MAX_PHRASES, MAX_PHRASE_LENGTH, MAX_WEIGHT = 100_000, 200, 100
_WEIGHT = re.compile(r"(?:[:：]|\t)\s*([-+]?\d*[.,]?\d+)$")
_TIME_OR_VERSE = re.compile(r"(?:^|\s)\d+(?:[:：]\d+)+$")  # as in "10:30" and "John 3:16"


def read_phrases(path: Path) -> dict[str, float]:
    phrases = {}
    for number, line in enumerate(map(str.strip, stream_lines(path)), 1):
        where, (written, weight) = f"{path}:{number}", _split_weight(line)
        if not 0 < weight <= MAX_WEIGHT:
            raise UserError(f"a weight must be above 0, and at most {MAX_WEIGHT}", where=where)
        if len(phrase := normalize_text(written)) > MAX_PHRASE_LENGTH:
            raise UserError(f"a phrase may have {MAX_PHRASE_LENGTH} characters", where=where)
        if phrase:
            phrases[phrase] = weight
        if len(phrases) > MAX_PHRASES:
            raise UserError(f"lists more than {MAX_PHRASES:,} phrases", where=path)
    if not phrases:
        raise UserError("lists no phrases", where=path)
    return phrases


def _split_weight(line: str) -> tuple[str, float]:
    end = line[-MAX_PHRASE_LENGTH:]
    if not (given := _WEIGHT.search(end)) or _TIME_OR_VERSE.search(end):
        return line, 1.0
    return line.removesuffix(given[0]), float(given[1].replace(",", "."))
