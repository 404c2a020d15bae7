"""Transcribe long recordings whole, and the utterances that they are made of one by one.

    python benchmarks/long_recording.py MODEL DATA_DIR

A set with `segments` has its own recordings. Any other's utterances are joined as they are, again
and again in new orders, until they last an hour.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile

from asrkit.audio.reading import read_audio
from asrkit.audio.waveforms import join
from asrkit.commands.inference.speech_inputs import utterance_inputs
from asrkit.formats.datadir import DataDir
from asrkit.launch.submit import ASRKIT
from asrkit.scoring.score import align_all, totals

SECONDS, RATE = 3600, 16000


def transcribe(model: str, paths: list[str]) -> list[str]:
    output = subprocess.check_output([*ASRKIT, "transcribe", "--model", model, *paths], text=True)
    return [line.split("\t")[1] for line in output.splitlines()]


def write_hour(path: Path, files: dict[str, str]) -> list[str]:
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


def write_segments(directory: Path, data: DataDir) -> dict[str, str]:
    files: dict[str, str] = {}
    for speech in utterance_inputs(data, None):
        files[speech.name] = str(directory / f"{len(files)}.wav")
        soundfile.write(files[speech.name], join(speech.waveform(RATE)), RATE, "FLOAT")
    return files


def main(model: str, data: DataDir, scratch: Path) -> None:
    references = data.transcripts
    assert references
    if "segments" in data.tables:
        files = write_segments(scratch, data)
        contents = {
            data.recordings[recording]: sorted(names, key=lambda name: data.segments[name].start)
            for recording, names in data.utterances_by_recording().items()
        }
    else:
        files = dict(data.recordings)
        contents = {str(scratch / "hour.flac"): write_hour(scratch / "hour.flac", files)}
    minutes = sum(soundfile.info(path).duration for path in contents) / 60
    started = time.monotonic()
    whole = dict(zip(contents, transcribe(model, list(contents)), strict=True))
    seconds = time.monotonic() - started
    gigabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
    print(f"{minutes:.0f} minutes in {seconds:.0f} s and {gigabytes:.2f} GB")
    said = {path: " ".join(references[name] for name in names) for path, names in contents.items()}
    print(f"WER {totals(align_all(said, whole).values())['error_rate']:.2f} % whole", flush=True)
    alone = dict(zip(files, transcribe(model, list(files.values())), strict=True))
    print(f"WER {totals(align_all(references, alone).values())['error_rate']:.2f} % one by one")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(sys.argv[1], DataDir.read(Path(sys.argv[2])), Path(directory))
