"""Which of a study's models to ship."""

from collections.abc import Iterable
from pathlib import Path

from asrkit.formats.tables import read_transcripts
from asrkit.formats.transcripts import is_unspaced
from asrkit.stored.scores import read_scores


def fewest_errors(decode_dirs: Iterable[Path]) -> Path:
    """The experiment with the fewest over its given directories. Of equals, the first."""
    errors: dict[Path, int] = {}
    for directory in decode_dirs:
        references = "".join(read_transcripts(directory / "ref.txt").values())
        totals = read_scores(directory)["char" if is_unspaced(references) else "word"]
        errors[directory.parent] = errors.get(directory.parent, 0) + totals["errors"]
    return min(errors, key=errors.__getitem__)
