"""List Killkan's clips in a CSV file for each set: list_clips.py CORPUS AMOUNT DEV FOLDER

Chapter 18 is dev, and 19 and 20 are test. The transcripts of the unlabeled set are never read.
"""

import csv
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from asrkit.errors import UserError
from asrkit.importing.annotations import read_cues

TRAIN, DEV, TEST = range(1, 18), [18], [19, 20]
TRANSCRIBED = {"10min": range(2, 3), "1h": range(2, 7), "all": TRAIN}


def main(corpus: Path, amount: str, dev: str, folder: Path) -> None:
    sets = {
        "train": clips_of(corpus, TRANSCRIBED[amount]),
        "dev": clips_of(corpus, DEV),
        "test": clips_of(corpus, TEST),
        "unlabeled": clips_of(corpus, (n for n in TRAIN if n not in TRANSCRIBED[amount])),
    }
    if dev == "tenth":
        sets["dev"] = sets["train"][4::10]
        del sets["train"][4::10]
    folder.mkdir(parents=True, exist_ok=True)
    for name, clips in sets.items():
        write_list(folder / f"{name}.csv", clips, has_text=name != "unlabeled")


def clips_of(corpus: Path, chapters: Iterable[int]) -> list[Path]:
    clips = []
    for chapter in chapters:
        folder = corpus / "data" / f"Chapter{chapter}"
        if not (found := [*folder.glob("[0-9]*/[0-9]*.mp4")]):
            raise UserError("has no clips, so this copy of Killkan is incomplete", where=folder)
        clips += sorted(found, key=lambda clip: int(clip.stem))
    return clips


def write_list(path: Path, clips: Sequence[Path], has_text: bool) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["id", "audio", *["text"] * has_text])
        for clip in clips:
            chapter = int(clip.parents[1].name.removeprefix("Chapter"))
            name = f"chapter{chapter:02}-{int(clip.stem):03}"
            rows.writerow([name, clip, *([transcript_of(clip)] if has_text else [])])


def transcript_of(clip: Path) -> str:
    cues = read_cues(clip.with_suffix(".eaf"), [])
    return " ".join(cue.text for cue in cues if cue.tier == "default").replace("[UNK]", "")


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]).absolute(), sys.argv[2], sys.argv[3], Path(sys.argv[4]))
    except UserError as error:
        sys.exit(f"list_clips.py: error: {error}")
