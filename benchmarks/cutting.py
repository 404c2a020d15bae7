"""Join a set's utterances into one hour and into ten, and cut each by its plain text."""

import argparse
import tempfile
from bisect import bisect
from pathlib import Path

import numpy as np
import soundfile
from measuring import Side, measure

from asrkit.audio.waveforms import join
from asrkit.commands.inference.speech_inputs import utterance_inputs
from asrkit.formats.datadir import DataDir
from asrkit.launch.submit import ASRKIT
from asrkit.report.tables import table

RATE = 16000


def write_recording(data: DataDir, hours: float, path: Path) -> tuple[list[str], list[float]]:
    """Return the sentences in their random order, and the time at which each starts."""
    assert data.transcripts
    waveforms = {each.name: join(each.waveform(RATE)) for each in utterance_inputs(data, None)}
    rng, sentences, starts = np.random.default_rng(0), [], []
    with soundfile.SoundFile(path, "w", RATE, 1) as recording:
        while recording.frames < hours * 3600 * RATE:
            name = str(rng.choice(list(data.segments)))
            sentences.append(data.transcripts[name])
            starts.append(recording.frames / RATE)
            recording.write(waveforms[name])
    return sentences, starts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("--hours", type=float, nargs="+", default=[1, 10])
    arguments, rows = parser.parse_args(), []
    for hours in arguments.hours:
        with tempfile.TemporaryDirectory() as scratch:
            book, text, out = (Path(scratch, name) for name in ("book.flac", "book.txt", "cut"))
            sentences, starts = write_recording(DataDir.read(arguments.data_dir), hours, book)
            text.write_text("\n".join(sentences), encoding="utf-8")
            command = [*ASRKIT, "cut", "--model", arguments.model, book, text, out]
            cost, cut = measure(Side("cut", [command])), DataDir.read(out)
        assert cut.transcripts
        kept = right = 0
        for name, segment in cut.segments.items():
            # It is right if the sentences that it overlaps have its words, in that order.
            first, last = bisect(starts, segment.start) - 1, bisect(starts, segment.end or 0)
            words = len(cut.transcripts[name].split())
            kept += words
            right += words * (cut.transcripts[name] in " ".join(sentences[first:last]))
        shares = (100 * count / len(" ".join(sentences).split()) for count in (kept, right))
        figures = f"{cost.seconds:.0f}", f"{cost.gigabytes:.2f}", *(f"{s:.1f}" for s in shares)
        rows.append([f"{hours:g}", *figures])
    print(table(["hours", "s", "GB", "words kept %", "in their place %"], rows), end="")


if __name__ == "__main__":
    main()
