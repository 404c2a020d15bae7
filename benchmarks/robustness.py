"""Transcribe a set as it is, with silence around it, in noise, and then noise alone.

    python benchmarks/robustness.py MODEL DATA_DIR

The noise here is made apart from the package's augmentation, and added to the waveforms.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from asrkit import Transcriber
from asrkit.audio.reading import read_audio
from asrkit.audio.waveforms import resample
from asrkit.formats.tables import read_table, read_transcripts
from asrkit.scoring.score import align_all, totals

RATE = 16000
Change = Callable[[np.ndarray, np.random.Generator], np.ndarray]


def white_noise(speech: np.ndarray, size: int, snr: float, rng: np.random.Generator) -> np.ndarray:
    return rng.normal(0, speech.std() * 10 ** (-snr / 20), size)


def between_quiet_noise(speech: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    before, after = np.split(white_noise(speech, 2 * RATE, 30, rng), 2)
    return np.concatenate([before, speech, after])


CONDITIONS: dict[str, Change] = {
    "clean": lambda speech, _: speech,
    "1 s of digital silence at each end": lambda speech, _: np.pad(speech, RATE),
    "1 s of white noise at each end, 30 dB down": between_quiet_noise,
    "white noise at 15 dB": lambda speech, rng: speech + white_noise(speech, len(speech), 15, rng),
}


def without_speech(seconds: int) -> dict[str, np.ndarray]:
    rng, time = np.random.default_rng(0), np.arange(seconds * RATE) / RATE
    return {
        "hiss": rng.normal(0, 0.02, len(time)),
        "hum": sum(0.05 / n * np.sin(2 * np.pi * 50 * n * time) for n in (1, 2, 3, 5)) + 0 * time,
        "digital silence": np.zeros(len(time)),
    }


def main(model: str, data: Path) -> None:
    transcriber, references = Transcriber.load(model), read_transcripts(data / "text")
    files = read_table(data / "wav.scp")
    clips = {name: resample(*read_audio(Path(file)), RATE) for name, file in files.items()}
    for condition, change in CONDITIONS.items():
        rng = np.random.default_rng(0)
        said = {n: transcriber.transcribe(change(x, rng), RATE).text for n, x in clips.items()}
        total = totals(align_all(references, said).values())
        print(f"{condition}: {total['errors']} errors, WER {total['error_rate']:.2f} %")
    for seconds in 3, 60:
        for name, samples in without_speech(seconds).items():
            words = transcriber.transcribe(samples, RATE).text.split()
            print(f"{seconds} s of {name}: {len(words)} words")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
