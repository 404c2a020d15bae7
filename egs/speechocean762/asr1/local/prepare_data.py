"""Write speechocean762's train, dev and test directories: prepare_data.py CORPUS DATA

The corpus has no dev set, so that is every tenth training speaker in byte order, from the fifth.
"""

import sys
from collections.abc import Collection
from pathlib import Path

from asrkit.errors import UserError, raise_together
from asrkit.formats.datadir import write_labels
from asrkit.formats.tables import read_table, read_transcripts, write_table
from asrkit.stored.normalization import write_normalization

DEV_SPEAKERS = slice(4, None, 10)
AS_ITS_TEXT = ("numbers", "punctuation", "upper")  # what scoring does to Whisper's words


def main(corpus: Path, data: Path) -> None:
    speakers = speakers_of(corpus / "train")
    dev = speakers[DEV_SPEAKERS]
    write_set(data / "train", corpus / "train", set(speakers) - set(dev))
    write_set(data / "dev", corpus / "train", dev)
    write_set(data / "test", corpus / "test", speakers_of(corpus / "test"))


def speakers_of(part: Path) -> list[str]:
    return sorted(set(read_table(part / "utt2spk").values()))


def write_set(directory: Path, part: Path, speakers: Collection[str]) -> None:
    utt2spk = {name: who for name, who in read_table(part / "utt2spk").items() if who in speakers}
    texts, paths = read_transcripts(part / "text"), read_table(part / "wav.scp")
    for table, listed in (("text", texts), ("wav.scp", paths)):
        if unlisted := utt2spk.keys() - listed.keys():
            raise UserError(f"has no line for {min(unlisted)}", where=part / table)
    recordings = {name: part.parent / paths[name] for name in utt2spk}
    missing = [UserError("is missing", where=p) for p in recordings.values() if not p.is_file()]
    raise_together(missing, "this copy of speechocean762 is incomplete")
    write_labels(directory, utt2spk, {name: texts[name] for name in utt2spk})
    write_table(directory / "wav.scp", recordings)
    write_normalization(directory, AS_ITS_TEXT)
    print(f"{directory}: {len(utt2spk)} utterances of {len(speakers)} speakers")


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]).absolute(), Path(sys.argv[2]))
    except UserError as error:
        sys.exit(f"prepare_data.py: error: {error}")
