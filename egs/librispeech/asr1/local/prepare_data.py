"""Write a Kaldi data directory for some parts of LibriSpeech: prepare_data.py DATA_DIR PART...

An id is <reader>-<chapter>-<number>, and the reader is the speaker.
"""

import sys
from pathlib import Path

from asrkit.errors import UserError, raise_together
from asrkit.formats.datadir import write_labels
from asrkit.formats.tables import read_transcripts, write_table


def main(directory: Path, parts: list[Path]) -> None:
    texts: dict[str, str] = {}
    recordings: dict[str, Path] = {}
    for part in parts:
        if not (listings := sorted(part.absolute().glob("*/*/*.trans.txt"))):
            raise UserError("holds no <reader>/<chapter>/*.trans.txt", where=part)
        for listing in listings:
            texts |= (chapter := read_transcripts(listing))
            recordings |= {name: listing.with_name(f"{name}.flac") for name in chapter}
    missing = [UserError("is missing", where=p) for p in recordings.values() if not p.is_file()]
    raise_together(missing, "this copy of LibriSpeech is incomplete")
    write_labels(directory, {name: name.split("-")[0] for name in texts}, texts)
    write_table(directory / "wav.scp", recordings)
    print(f"{directory}: {len(texts)} utterances")


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]), [Path(part) for part in sys.argv[2:]])
    except UserError as error:
        sys.exit(f"prepare_data.py: error: {error}")
