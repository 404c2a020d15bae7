"""A corpus of audio files in which each letter is a tone, and tiny pretrained networks."""

import json
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr
import torch

from asrkit.formats.tables import write_table

RATE = 16000
SPELLING = "ABCD"
TONE_SECONDS, GAP_SECONDS, EDGE_SECONDS = 0.12, 0.12, 0.2


def say(text, rng):
    """Each word is one letter, and lasts from EDGE + index * (TONE + GAP) for TONE seconds."""
    time = np.arange(int(TONE_SECONDS * RATE)) / RATE
    parts = [np.zeros(int(EDGE_SECONDS * RATE))]
    for letter in text.split():
        tone = np.sin(2 * np.pi * 500 * (1 + SPELLING.index(letter)) ** 1.5 * time)
        parts += [rng.uniform(0.2, 0.4) * tone, np.zeros(int(GAP_SECONDS * RATE))]
    samples = np.concatenate([*parts, parts[0]])
    return (samples + rng.normal(0, 0.003, len(samples))).astype(np.float32)


@dataclass
class Tones:
    """A Kaldi data directory, with its audio inside."""

    directory: Path
    transcripts: dict[str, str]

    def __truediv__(self, name):
        return self.directory / name

    def audio(self, name):
        return self / f"{name}.wav"

    def copy_through(self, rates, directory):
        """A data directory of the same audio, resampled to each of these rates in turn."""
        directory.mkdir()
        files = {name: directory / f"{name}.wav" for name in self.transcripts}
        for name, file in files.items():
            samples, rate = soundfile.read(self.audio(name), dtype="float32")
            for new_rate in rates:
                samples, rate = soxr.resample(samples, rate, new_rate), new_rate
            soundfile.write(file, samples, rate, "FLOAT" if rate < RATE else "PCM_16")
        write_table(directory / "wav.scp", files)
        write_table(directory / "text", self.transcripts)
        return directory

    @classmethod
    def write(cls, directory, size, repeats=True):
        rng = np.random.default_rng(0)
        words = (rng.choice(list(SPELLING), rng.integers(1, 5), repeats) for _ in range(size))
        tones = cls(directory, {f"s{n % 4}-{n:02}": " ".join(row) for n, row in enumerate(words)})
        for name, text in tones.transcripts.items():
            soundfile.write(tones.audio(name), say(text, rng), RATE)
        write_table(tones / "wav.scp", {name: tones.audio(name) for name in tones.transcripts})
        write_table(tones / "utt2spk", {name: name[:2] for name in tones.transcripts})
        write_table(tones / "text", tones.transcripts)
        return tones


def save_pretrained(directory, family="wav2vec2", head=True, **changes):
    import transformers

    tokens = ["<pad>", "<unk>", "|", *SPELLING]
    shape = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    shape |= {"intermediate_size": 32, "vocab_size": len(tokens), "layerdrop": 0.0}
    shape |= {"conv_dim": (8, 8), "conv_kernel": (40, 3), "conv_stride": (20, 16)}
    shape |= {"num_conv_pos_embeddings": 8, "num_conv_pos_embedding_groups": 2}
    config = transformers.AutoConfig.for_model(family, **shape | changes)
    torch.manual_seed(0)
    model = (transformers.AutoModelForCTC if head else transformers.AutoModel).from_config(config)
    model.save_pretrained(directory)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(directory)
    if head:
        (directory / "vocab.json").write_text(json.dumps({t: i for i, t in enumerate(tokens)}))
        transformers.Wav2Vec2CTCTokenizer(directory / "vocab.json").save_pretrained(directory)
    return model


def tone_program(directory):
    """A --program that says each letter of SPELLING as its tone, and notes what it is given."""
    (directory / "say.py").write_text(_PROGRAM)
    return shlex.join([sys.executable, "-IS", str(directory / "say.py"), "{voice}", "{wav}"])


_PROGRAM = f"""
import json, math, struct, sys, wave
text = sys.stdin.buffer.read().decode()
with open(__file__ + ".log", "a") as log:
    print(json.dumps([sys.argv[1], text]), file=log)
if "fail" in text:
    sys.exit("it cannot say that")
letters = [{SPELLING!r}.find(letter) % 4 for letter in text.upper() if letter.isalpha()][:8]
with wave.open(sys.argv[2], "wb") as file:
    file.setparams((1, 2, {RATE}, 0, "NONE", ""))
    for letter in letters:
        step = 2 * math.pi * 500 * (1 + letter) ** 1.5 / {RATE}
        tone = [round(9000 * ("hush" not in text) * math.sin(step * n)) for n in range(1920)]
        file.writeframes(struct.pack("<1920h", *tone) + bytes(3840))
"""
