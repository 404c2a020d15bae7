"""Write the demo corpus's Kaldi data directories: prepare_data.py CORPUS DATA"""

import csv
import sys
from pathlib import Path

from asrkit.errors import UserError
from asrkit.formats.datadir import write_labels
from asrkit.formats.tables import write_table


def main(corpus: Path, data: Path) -> None:
    with (corpus / "utterances.tsv").open(encoding="utf-8") as file:
        everything = list(csv.DictReader(file, delimiter="\t"))
    for name in ("train", "dev", "test"):
        rows = {row["utterance"]: row for row in everything if row["set"] == name}
        voices = {utterance: row["voice"] for utterance, row in rows.items()}
        audio = {voice: corpus.absolute() / "audio" / f"{voice}.ogg" for voice in voices.values()}
        segments = {u: f"{row['voice']} {row['start']} {row['end']}" for u, row in rows.items()}
        write_labels(data / name, voices, {u: row["text"] for u, row in rows.items()})
        write_table(data / name / "segments", segments)
        write_table(data / name / "wav.scp", audio)
        print(f"{data / name}: {len(rows)} utterances of {len(audio)} voices")


if __name__ == "__main__":
    try:
        main(*map(Path, sys.argv[1:]))
    except UserError as error:
        sys.exit(f"prepare_data.py: error: {error}")
