"""Transcribe an hour-long recording, and the utterances that it is made of one by one.

    python benchmarks/long_recording.py MODEL DATA_DIR

The set's utterances are joined as they are, again and again in new orders, until they last an hour.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile

from asrkit.features.audio import read_audio
from asrkit.formats.tables import read_table, read_transcripts
from asrkit.launch.submit import ASRKIT
from asrkit.scoring.score import align_all, totals

SECONDS, RATE = 3600, 16000


def transcribe(model: str, paths: list[str]) -> list[str]:
    output = subprocess.check_output([*ASRKIT, "transcribe", "--model", model, *paths], text=True)
    return [line.split("\t")[1] for line in output.splitlines()]


def write_recording(path: Path, files: dict[str, str]) -> list[str]:
    """Return the utterances in the order that it has them."""
    rng, order = np.random.default_rng(0), []
    with soundfile.SoundFile(path, "w", RATE, 1) as recording:
        while recording.frames < SECONDS * RATE:
            for name in rng.permutation(list(files)).tolist():
                samples, rate = read_audio(Path(files[name]))
                assert rate == RATE
                recording.write(samples)
                order.append(name)
    return order


def main(model: str, data: Path) -> None:
    files, references = read_table(data / "wav.scp"), read_transcripts(data / "text")
    with tempfile.TemporaryDirectory() as directory:
        order = write_recording(path := Path(directory, "hour.flac"), files)
        minutes, started = soundfile.info(path).duration / 60, time.monotonic()
        (whole,) = transcribe(model, [str(path)])
    seconds = time.monotonic() - started
    gigabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
    alone = dict(zip(files, transcribe(model, list(files.values())), strict=True))
    said = " ".join(references[name] for name in order)
    rates = [
        totals(aligned.values())["error_rate"]
        for aligned in (align_all({"": said}, {"": whole}), align_all(references, alone))
    ]
    print(f"{minutes:.0f} minutes in {seconds:.0f} s and {gigabytes:.2f} GB")
    print("WER {:.2f} % as one recording, {:.2f} % one by one".format(*rates))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
