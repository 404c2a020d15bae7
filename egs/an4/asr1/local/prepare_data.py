"""Write AN4's Kaldi data directories: prepare_data.py AN4 DATA full|semi|cycle|unpaired

Ids are <speaker>-<utterance>-<b>. In byte order, the first 100 training utterances are dev.
With semi, train has only every fourth of its speakers, from the first. The others' speech is in
unlabeled, without text, and oracle has everything. With cycle, train is the same; of every four
speakers the second and third are in speech_only, and the fourth in text_only. With unpaired there
is no train: the first and third of every four are in text_only, and the others in unlabeled.
"""

import re
import sys
from pathlib import Path
from typing import NamedTuple

from asrkit.errors import UserError, raise_together
from asrkit.files import read_text, write_text
from asrkit.formats.datadir import write_labels
from asrkit.formats.tables import write_table

FULL_SIZES = (948, 130)
DEV_SIZE = 100
LINE = re.compile(r"(?:<s>)?(.*?)(?:</s>)?\s*\((\w+-\w+-\w+)\)")


class Recording(NamedTuple):
    id: str
    speaker: str
    audio: Path
    text: str


def read_part(corpus: Path, part: str) -> list[Recording]:
    listing, transcription = (
        corpus / "etc" / f"an4_{part}.{x}" for x in ("fileids", "transcription")
    )
    matches = (LINE.fullmatch(line.strip()) for line in read_text(transcription).split("\n"))
    texts = {match[2]: match[1].strip() for match in matches if match}
    recordings, errors = [], []
    for stem in (corpus.absolute() / "wav" / name for name in read_text(listing).split()):
        found = [path for x in (".wav", ".flac", ".sph") if (path := stem.with_suffix(x)).is_file()]
        if not found:
            errors.append(UserError("there is no .wav, .flac or .sph", where=stem))
        elif stem.name not in texts:
            errors.append(UserError(f"has no line for {stem.name}", where=transcription))
        else:
            utterance, speaker, channel = stem.name.split("-")
            name = f"{speaker}-{utterance}-{channel}"
            recordings.append(Recording(name, speaker, found[0], texts[stem.name]))
    raise_together(errors, "this copy of AN4 is incomplete")
    return sorted(recordings)


def main(corpus: Path, data: Path, split: str) -> None:
    training, test = read_part(corpus, "train"), read_part(corpus, "test")
    if (sizes := (len(training), len(test))) != FULL_SIZES:
        print(f"warning: {corpus} has {sizes} utterances, and all of AN4 has {FULL_SIZES}")
    held_out = min(DEV_SIZE, max(1, len(training) // 5))  # fewer only for an excerpt
    sets = {"train": training[held_out:], "dev": training[:held_out], "test": test}
    whole, speakers = sets["train"], sorted({row.speaker for row in sets["train"]})

    def at(*places: int) -> list[Recording]:
        return [row for row in whole if speakers.index(row.speaker) % 4 in places]

    if split == "semi":
        sets |= {"train": at(0), "unlabeled": at(1, 2, 3), "oracle": whole}
    if split == "cycle":
        sets |= {"train": at(0), "speech_only": at(1, 2)}
        write_table(data / "text_only" / "text", {row.id: row.text for row in at(3)})
    if split == "unpaired":
        sets = {"dev": sets["dev"], "test": test, "unlabeled": at(1, 3), "oracle": whole}
        write_table(data / "text_only" / "text", {row.id: row.text for row in at(0, 2)})
    if (lexicon := corpus / "etc" / "an4.dic").exists():  # A is said only as the letter
        write_text(data / "local" / "lexicon.txt", "A EY\n" + read_text(lexicon))
    for name, rows in sets.items():
        is_hidden = name in ("unlabeled", "speech_only")
        texts = None if is_hidden else {row.id: row.text for row in rows}
        write_labels(data / name, {row.id: row.speaker for row in rows}, texts)
        write_table(data / name / "wav.scp", {row.id: row.audio for row in rows})
        print(f"{data / name}: {len(rows)} utterances")


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
    except UserError as error:
        sys.exit(f"prepare_data.py: error: {error}")
