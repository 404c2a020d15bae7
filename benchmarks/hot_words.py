"""Errors on listed words and on the rest, with each utterance's rare words among 100 others.

    python benchmarks/hot_words.py MODEL TRAINING_TEXT DATA_DIR WEIGHT...

A word is rare unless it is among the commonest, which make up nine tenths of the training text.
The others are drawn from the rare words of both sets. A weight of 0 is no list.
"""

import random
import sys
from collections import Counter
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

import torch

from asrkit.audio.waveforms import join
from asrkit.commands.inference.speech_inputs import utterance_inputs
from asrkit.data.batch import pad_matrices
from asrkit.formats.datadir import DataDir
from asrkit.formats.tables import read_transcripts
from asrkit.inference.transcriber import Transcriber
from asrkit.report.tables import table
from asrkit.scoring.alignment import align
from asrkit.scoring.score import Aligned
from asrkit.search.hot_words import HotWords

DISTRACTORS, COMMON_SHARE, BEAM_SIZE = 100, 0.9, 10


def errors_by_kind(said: list[str], heard: list[str], listed: set[str]) -> Counter[bool]:
    """Of listed words and of others. An insertion is of its own word's kind."""
    errors = Counter[bool]()
    for column in Aligned(said, heard, align(said, heard)).columns():
        errors[(column.ref or column.hyp) in listed] += column.step != "C"
    return errors


@torch.inference_mode()
def main(name: str, training_text: Path, data_dir: Path, weights: list[float]) -> None:
    model = Transcriber.load(name, search="beam", beam_size=BEAM_SIZE).model
    data = DataDir.read(data_dir)
    recognizer, vocabulary = model.recognizer, model.description.vocabulary
    counts = Counter(" ".join(read_transcripts(training_text).values()).split())
    covered = zip(
        counts.most_common(), accumulate(sorted(counts.values(), reverse=True)), strict=True
    )
    common = {word for (word, _), total in covered if total <= COMMON_SHARE * counts.total()}
    rare = sorted({*counts, *" ".join(data.tables["text"].values()).split()} - common)
    rng, words, errors = random.Random(0), Counter[bool](), {w: Counter[bool]() for w in weights}
    for speech in utterance_inputs(data, None):
        said = data.tables["text"][speech.name].split()
        listed = ({*said} - common) | {*rng.sample(rare, DISTRACTORS)}
        words.update(word in listed for word in said)
        lms = recognizer.lms._replace(hot_words=HotWords(dict.fromkeys(listed, 1), vocabulary, ""))
        features = model.input_of(join(speech.waveform(model.sample_rate)))
        encoded = model.network.encoder(*pad_matrices([features]))
        for weight in weights:
            options = replace(recognizer.options, hot_word_weight=weight)
            [[best, *_]] = model.network.search(options, lms)(encoded)
            heard = model.join(vocabulary.decode(best.tokens)).split()
            errors[weight] += errors_by_kind(said, heard, listed)
    rows = [
        [f"{w:g}", *(f"{100 * own[k] / words[k]:.2f}" for k in (True, False))]
        for w, own in errors.items()
    ]
    print(table(["weight", f"WER % of {words[True]} listed", f"of {words[False]} others"], rows))


if __name__ == "__main__":
    if len(sys.argv) < 5:
        sys.exit(__doc__)
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), [*map(float, sys.argv[4:])])
