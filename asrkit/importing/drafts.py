"""A model's drafts as they come back from a person. Only what was checked is a transcript."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from os.path import realpath
from pathlib import Path

from asrkit.errors import UserError, collecting
from asrkit.formats.wav_entries import track_in, without_speed
from asrkit.importing.clips import Clip, Imported
from asrkit.importing.cues import Cue
from asrkit.provenance.authorship import Authorship
from asrkit.stored.drafts import Origin
from asrkit.stored.journal import read_journal

logger = logging.getLogger(__name__)
MARK = "[draft]"  # in ASCII, which survives any editor's encoding
UNTOUCHED = "as `asrkit transcribe` wrote it, so nobody has checked it"
FOR_MODELS_LABELS = "Correct it first. `asrkit label` makes a set of a model's own labels."


def without_unchecked(imported: Imported, source: Path) -> Imported:
    """Leave out the utterances whose text still has the mark of a draft."""
    texts = imported.data.transcripts or {}
    if not (unchecked := {name for name, text in texts.items() if MARK in text.lower()}):
        return imported
    cure = f"Delete {MARK} from each sentence that you have checked."
    if len(unchecked) == len(texts) and not imported.problems:
        raise UserError(f"none of its {len(texts)} drafts is checked", where=source, cure=cure)
    logger.warning("%s: %d unchecked drafts are left out. %s", source, len(unchecked), cure)
    return replace(imported, data=imported.data.keep(texts.keys() - unchecked))


def untouched_among(files: Sequence[Path]) -> set[Path]:
    """Return the files that `asrkit transcribe` wrote, and that nobody has changed since."""
    authorship, journal_of, found = Authorship(), cache(read_journal), set()
    for path in files:
        if path.name in journal_of(path.parent):
            author = authorship.of(Path(realpath(path)))
            if author and author.command == "transcribe" and author.is_untouched:
                found.add(path)
    return found


def at_their_origins(
    cues: Sequence[Cue], origins: Sequence[Origin], problems: list[UserError]
) -> list[Clip]:
    """Turn the cues of a round's audio into clips of the recordings that it was cut from.

    There they replace a model's labels, and the checks for leaks can see them.
    """
    clips = []
    for cue in cues:
        with collecting(problems, cue.origin):
            origin = _origin_of(cue, origins)
            clip = clip_at(origin, cue.start - origin.at, cue.end - origin.at)
            clips.append(replace(clip, origin=cue.origin, text=cue.text))
    return clips


def clip_at(origin: Origin, *times: float) -> Clip:
    """Return the part of a sentence between two times, which count from its own start."""
    start, end = (round(origin.start + min(max(time, 0), origin.seconds), 3) for time in times)
    played = without_speed(origin.entry)[0]
    file = Path((track_in(played) or [played])[0])
    clip = Clip(file.name, file, speaker=origin.speaker, start=start, end=end, entry=origin.entry)
    return replace(clip, channel=origin.channel, side=origin.side)


def _origin_of(cue: Cue, origins: Sequence[Origin]) -> Origin:
    found = [o for o in origins if min(cue.end, o.at + o.seconds) - max(cue.start, o.at) > 0.05]
    if not found:
        raise UserError("it lies in the silence between two sentences", cure="Move or delete it.")
    if found[1:]:
        cause = f"it runs over {len(found)} sentences, which come from different places"
        raise UserError(cause, cure="Split it at the silence between them.")
    return found[0]
