"""Audacity's labels: a line of start, end and text for each, with tabs between."""

import re
from pathlib import Path

from asrkit.errors import UserError
from asrkit.importing.cues import Cue

_TIME = r"(-?\d+(?:[.,]\d+)?)"  # some locales export a decimal comma
_LABEL = re.compile(rf"{_TIME}\t{_TIME}(?:\t(?:\[([^\]]+)\]: )?(.*))?")
_FREQUENCIES = "\\\t"  # starts the line after the label of a spectral selection


def as_labels(text: str, path: Path) -> list[Cue] | None:
    """Return the labels that have words, or None if this is plain text. Both end in .txt."""
    labels = {
        f"{path}:{number}": _LABEL.fullmatch(line)
        for number, line in enumerate(text.split("\n"), 1)
        if line.strip() and not line.startswith(_FREQUENCIES)
    }
    if not any(labels.values()):
        return None
    cues = []
    for where, label in labels.items():
        if not label:
            cure = "Give it a start, an end and a text, with tabs between."
            raise UserError("this line is no label, as the others are", where=where, cure=cure)
        start, end = (float(time.replace(",", ".")) for time in label.group(1, 2))
        cues.append(Cue(where, start, end, label[4] or "", label[3] or ""))
    return [cue for cue in cues if cue.text.strip()]
