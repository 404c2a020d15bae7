"""The spreadsheet of a round of drafts, whose rows are all cues of the round's audio."""

from pathlib import Path

from asrkit.errors import UserError, collecting
from asrkit.importing.cues import Cue
from asrkit.importing.manifests import ManifestOptions, choose_columns, clip_of, read_rows


def read_sheet(path: Path, problems: list[UserError]) -> list[Cue]:
    records, cues = read_rows(path, options := ManifestOptions()), []
    columns = choose_columns(records.columns, options, path)
    problems += records.problems
    for where, row in records.rows:
        with collecting(problems, where):
            clip = clip_of({role: row.get(n) for role, n in columns.items()}, [path.parent], where)
            if clip.end is None:
                raise UserError("it has no times", cure="Put back its start and its end.")
            cues.append(Cue(where, clip.start, clip.end, clip.text))
    return cues
