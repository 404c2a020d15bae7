"""Stream an hour of a set's utterances on one core, and measure how late each word is shown.

    python benchmarks/live.py PACKED_MODEL DATA_DIR [TIMING_MODEL]

A word's delay is the speech that follows its end before it is shown for good, without the time to
compute. Its end is where TIMING_MODEL, which hears whole utterances, says its last letter. Only
words that both models get right count.
"""

import json
import resource
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import numpy as np
import torch

from asrkit import Transcriber
from asrkit.audio.waveforms import join
from asrkit.commands.inference.speech_inputs import utterance_inputs
from asrkit.formats.datadir import DataDir
from asrkit.launch.submit import ASRKIT
from asrkit.scoring.alignment import align
from asrkit.scoring.score import Aligned, align_all, totals

RATE, BLOCK, PAUSE = 16000, 320, 24000  # a microphone's 20 ms, and 1.5 s between utterances


def blocks_of(samples: np.ndarray) -> list[np.ndarray]:
    padded = np.pad(samples, (0, PAUSE + -len(samples) % BLOCK))
    return np.split(padded, len(padded) // BLOCK)


def stream_an_hour(model: Transcriber, speech: dict[str, np.ndarray], said: dict[str, str]) -> None:
    stream, names, fed, started = model.stream(RATE), cycle(speech), 0, time.perf_counter()
    references, finals = list[str](), list[str]()
    for minutes in 5, 60:
        while fed < minutes * 60 * RATE:
            references.append(said[name := next(names)])
            for block in blocks_of(speech[name]):
                finals += [result.text for result in stream.feed(block) if result.is_final]
                fed += BLOCK
        factor = (time.perf_counter() - started) * RATE / fed
        gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        print(f"after {minutes} minutes: real-time factor {factor:.3f}, {gigabytes:.3f} GB")
    finals += [result.text for result in stream.finish() if result.is_final]
    scores = totals(align_all({"": " ".join(references)}, {"": " ".join(finals)}).values())
    print(f"WER {scores['error_rate']:.2f} %; {len(references)} utterances, {len(finals)} finals")


def shown_at(model: Transcriber, samples: np.ndarray) -> list[tuple[str, float]]:
    """Each word, and the seconds fed when it last changed."""
    stream, shown, settled = model.stream(RATE), list[tuple[str, float]](), 0
    for count, block in enumerate(blocks_of(samples), 1):
        for result in stream.feed(block):
            before = dict(enumerate(shown[settled:]))
            shown[settled:] = [
                before[n] if n in before and before[n][0] == word else (word, count * BLOCK / RATE)
                for n, word in enumerate(result.text.split())
            ]
            settled = len(shown) if result.is_final else settled
    return shown


def times_of_right_words(said: str, timed: list[tuple[str, float]]) -> dict[int, float]:
    """By their places in the reference."""
    words = said.split(), [word for word, _ in timed]
    times, place, heard = dict[int, float](), 0, 0
    for column in Aligned(*words, align(*words)).columns():
        if column.step == "C":
            times[place] = timed[heard][1]
        place, heard = place + bool(column.ref), heard + bool(column.hyp)
    return times


def word_ends(model: str, data_dir: Path) -> Iterator[tuple[str, list[tuple[str, float]]]]:
    command = [*ASRKIT, "transcribe", "--model", model, "--format", "json", str(data_dir)]
    for line in map(json.loads, subprocess.check_output(command, text=True).splitlines()):
        yield line["path"], [(word["text"], word["end"]) for word in line["words"]]


def main(pack: str, data_dir: Path, timing_model: str = "facebook/wav2vec2-base-960h") -> None:
    model, data = Transcriber.load(pack), DataDir.read(data_dir)
    torch.set_num_threads(1)
    speech = {each.name: join(each.waveform(RATE)) for each in utterance_inputs(data, None)}
    said, delays = data.tables["text"], list[float]()
    stream_an_hour(model, speech, said)
    for name, ends in word_ends(timing_model, data_dir):
        ended = times_of_right_words(said[name], ends)
        shown = times_of_right_words(said[name], shown_at(model, speech[name]))
        delays += [shown[place] - ended[place] for place in ended.keys() & shown.keys()]
    median, ninetieth = 1000 * np.percentile(delays, [50, 90])
    print(f"delay of {len(delays)} words: median {median:.0f} ms, 90 % within {ninetieth:.0f} ms")


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    main(sys.argv[1], Path(sys.argv[2]), *sys.argv[3:])
