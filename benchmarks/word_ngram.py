"""Decode a CTC model with a word n-gram: choose the weights on dev, then score and time test.

Times are the CPU's, on one thread. A search starts with empty caches, and gives timestamps.
"""

import argparse
import itertools
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import torch

from asrkit.audio.waveforms import join
from asrkit.commands.inference.speech_inputs import utterance_inputs
from asrkit.formats.datadir import DataDir
from asrkit.inference.model import LoadedModel
from asrkit.inference.transcriber import Transcriber
from asrkit.models.padding import Encoded
from asrkit.report.tables import table
from asrkit.scoring.score import align_all, totals
from asrkit.search.fusion import LanguageModels
from asrkit.search.options import DecodeOptions
from asrkit.search.word_ngram import WordNgram

GRID = {
    "word_ngram_weight": (0.3, 0.5, 0.8),
    "word_bonus": (0.0, 1.0),
    "unknown_letter_cost": (0.5, 1.5),
}


class EncodedSet(NamedTuple):
    transcripts: dict[str, str]
    frames: dict[str, torch.Tensor]
    audio_seconds: float
    encoder_seconds: float


def encode(model: LoadedModel, directory: Path, cache: Path | None) -> EncodedSet:
    if cache and (stored := cache / f"{directory.name}.pt").exists():
        return EncodedSet(*torch.load(stored))
    data, frames, audio_seconds, encoder_seconds = DataDir.read(directory), {}, 0.0, 0.0
    assert data.transcripts and "segments" not in data.tables
    for speech in utterance_inputs(data, None):
        name, samples = speech.name, join(speech.waveform(model.sample_rate))
        started = time.process_time()
        inputs = torch.from_numpy(model.input_of(samples))
        encoded = model.network.encoder(inputs[None], torch.tensor([len(inputs)]))
        encoder_seconds += time.process_time() - started
        frames[name] = encoded.frames
        audio_seconds += len(samples) / model.sample_rate
    done = EncodedSet(dict(data.transcripts), frames, audio_seconds, encoder_seconds)
    if cache:
        torch.save(tuple(done), stored)
    return done


def decode(
    model: LoadedModel, speech: EncodedSet, ngram: WordNgram, options: DecodeOptions
) -> tuple[float, float]:
    """Return the WER, and the search's seconds."""
    lms = LanguageModels(words=WordNgram(ngram.model, ngram.vocabulary))
    hypotheses, started = {}, time.process_time()
    search = model.network.search(options, lms, timed=True)
    for name, frames in speech.frames.items():
        ((best,),) = search(Encoded.of(frames, torch.tensor([frames.size(1)])))
        hypotheses[name] = model.join(ngram.vocabulary.decode(best.tokens))
    seconds = time.process_time() - started
    return totals(align_all(speech.transcripts, hypotheses).values())["error_rate"], seconds


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("arpa", "dev", "test"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--model", default="facebook/wav2vec2-base-960h")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the encoder's output")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    model = Transcriber.load(arguments.model).model
    ngram = WordNgram.read(arguments.arpa, None, model.description.vocabulary)
    dev, test = (encode(model, path, arguments.cache) for path in (arguments.dev, arguments.test))

    dev_wers = {}
    for values in itertools.product(*GRID.values()):
        weights = dict(zip(GRID, values, strict=True))
        options = replace(DecodeOptions(ctc_weight=1, beam_size=10), **weights)  # type: ignore[arg-type]
        dev_wers[options], _ = decode(model, dev, ngram, options)
        print(f"dev WER {dev_wers[options]:.2f} with {weights}", flush=True)
    chosen, rows = min(dev_wers, key=dev_wers.__getitem__), []
    for name, options in {
        "greedy": replace(chosen, search="greedy"),
        "beam 10": chosen,
        "beam 50": replace(chosen, beam_size=50),
        "beam 10, closed vocabulary": replace(chosen, closed_vocabulary=True),
    }.items():
        dev_wer, _ = decode(model, dev, ngram, options)
        wer, seconds = decode(model, test, ngram, options)
        factors = (s / test.audio_seconds for s in (seconds, seconds + test.encoder_seconds))
        rows.append([name, f"{dev_wer:.2f}", f"{wer:.2f}", *(f"{rtf:.4f}" for rtf in factors)])
    print(table(["search", "dev WER", "test WER", "RTF of the search", "with the encoder"], rows))


if __name__ == "__main__":
    main()
