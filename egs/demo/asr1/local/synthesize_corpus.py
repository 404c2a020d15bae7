#!/usr/bin/env python3
"""Make the demo's synthetic corpus with espeak-ng: local/synthesize_corpus.py corpus

The result is committed, so only someone who changes the corpus needs espeak-ng. No voice and no
sentence occurs in more than one of train, dev and test.
"""

import io
import random
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
import soxr

RATE = 16000
OPUS_COMPRESSION = 0.975  # about 12 kbit/s, which fits half an hour in 3 MB
SENTENCES_PER_VOICE = {"train": 18, "dev": 12, "test": 12}
VOICES = {
    "train": """adam Alex Alicia Andrea Andy antonio aunty belinda benjamin boris caleb david Denis
        ed edward Gene gustave Henrique Hugo iven Jacky john Lee marcelo Marco max michel Mike
        Nguyen pablo paul pedro rob robert steph anika f1 f3 f5 m1 m3 m5 m7 klatt klatt3 grandma
        norbert sandro""",
    "dev": "Annie Diogo f2 m2 m6 Mario travis zac",
    "test": "f4 linda m4 m8 Michael miguel quincy shelby victor grandpa",
}
ACCENTS = ["en-us", "en", "en-gb-x-rp", "en-us-nyc"]  # "en-gb" would ignore the variant

SLOTS = {
    "digit": "ZERO ONE TWO THREE FOUR FIVE SIX SEVEN EIGHT NINE",
    "room": "KITCHEN GARDEN BEDROOM OFFICE GARAGE",
    "device": "LIGHT FAN HEATER RADIO",
    "switch": "ON OFF",
    "move": "GO TURN MOVE",
    "way": "LEFT RIGHT FORWARD BACK",
    "colour": "RED GREEN BLUE YELLOW WHITE",
    "act": "OPEN CLOSE PAINT",
    "thing": "DOOR WINDOW BOX",
}
TEMPLATES = [
    "CALL digit digit digit digit",
    "digit digit digit",
    "TURN switch THE room device",
    "room device digit switch",
    "move way digit THEN way",
    "act THE colour thing",
    "act room thing digit",
    "colour device switch THEN move way",
]


def distinct_sentences(rng: random.Random) -> Iterator[str]:
    seen = set()
    while True:
        template = rng.choice(TEMPLATES).split()
        sentence = " ".join(rng.choice(SLOTS.get(word, word).split()) for word in template)
        if sentence not in seen:
            seen.add(sentence)
            yield sentence


def speak(sentence: str, voice: str, rng: random.Random) -> np.ndarray:
    speed, pitch = rng.randint(140, 200), rng.randint(35, 65)
    command = ["espeak-ng", "--stdout", "-v", voice, "-s", str(speed), "-p", str(pitch)]
    wav = subprocess.run([*command, sentence.lower()], check=True, capture_output=True).stdout
    samples, rate = soundfile.read(io.BytesIO(wav), dtype="float32")
    samples = np.trim_zeros(soxr.resample(samples, rate, RATE).round(3))
    samples = np.pad(samples / np.abs(samples).max() * rng.uniform(0.3, 0.8), RATE // 10)
    return samples[: len(samples) // 160 * 160]  # so that segment times have two decimals


def main(corpus: Path) -> None:
    rng = random.Random(0)
    sentences = distinct_sentences(rng)
    (corpus / "audio").mkdir(parents=True, exist_ok=True)
    rows = ["set\tvoice\tutterance\tstart\tend\ttext"]
    for name, voices in VOICES.items():
        for variant in voices.split():
            voice, accent = variant.lower(), rng.choice(ACCENTS)
            recording = np.zeros(0, dtype=np.float32)
            for number in range(SENTENCES_PER_VOICE[name]):
                sentence, start = next(sentences), len(recording) / RATE
                recording = np.append(recording, speak(sentence, f"{accent}+{variant}", rng))
                times = f"{start:.2f}\t{len(recording) / RATE:.2f}"
                rows.append(f"{name}\t{voice}\t{voice}-{number:02}\t{times}\t{sentence}")
            path = corpus / "audio" / f"{voice}.ogg"
            soundfile.write(path, recording, RATE, "OPUS", compression_level=OPUS_COMPRESSION)
    (corpus / "utterances.tsv").write_text("\n".join(rows) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
