#!/usr/bin/env python3
"""Fail unless sherpa-onnx, with neither torch nor asrkit, is within half a point of our greedy WER.

tools/check_sherpa.py EXPORT PACKED_MODEL DATA_DIR...

A few hundred words are too few: moving the frames by 5 ms changes a small model's WER by more.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

from asrkit.audio.waveforms import join
from asrkit.commands.inference.speech_inputs import utterance_inputs
from asrkit.formats.datadir import DataDir
from asrkit.inference.transcriber import Transcriber
from asrkit.scoring.score import align_all, totals

RATE, TOLERANCE = 16000, 0.5
IN_SHERPA = """
import pathlib, sys, numpy, sherpa_onnx
files = {path.stem: str(path) for path in pathlib.Path(sys.argv[1]).glob("[!.]*")}
is_live = sys.argv[3] == "True"
kind = sherpa_onnx.OnlineRecognizer if is_live else sherpa_onnx.OfflineRecognizer
of_ctc = "from_zipformer2_ctc" if is_live else "from_zipformer_ctc"
recognizer = getattr(kind, of_ctc if "model" in files else "from_transducer")(**files)
for samples in numpy.load(sys.argv[2]).values():
    stream = recognizer.create_stream()
    stream.accept_waveform(16000, numpy.pad(samples, (0, 8000 * is_live)))
    if is_live:
        stream.input_finished()
        while recognizer.is_ready(stream):
            recognizer.decode_stream(stream)
    else:
        recognizer.decode_stream(stream)
    print(recognizer.get_result(stream) if is_live else stream.result.text)
"""


def in_sherpa(export: Path, waveforms: list[np.ndarray], is_live: bool) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        python, speech = Path(folder, "bin", "python"), Path(folder, "speech.npz")
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run(
            [python, "-I", "-m", "pip", "-qq", "install", "sherpa-onnx", "numpy"], check=True
        )
        np.savez(speech, *waveforms)
        command = [str(word) for word in (python, "-I", "-c", IN_SHERPA, export, speech, is_live)]
        return subprocess.check_output(command, text=True).splitlines()


def main(export: Path, pack: Path, *data_dirs: Path) -> None:
    notes = (note for path in export.glob("*.onnx") for note in onnx.load(path).metadata_props)
    shift = next((int(note.value) for note in notes if note.key == "decode_chunk_len"), 0)
    transcriber = Transcriber.load(pack, search="greedy", max_symbols_per_frame=1)
    encoder = transcriber.model.encoder
    encoder.use_chunks(shift // encoder.frame_shift)
    speech: dict[str, np.ndarray] = {}
    said: dict[str, str] = {}
    for data in map(DataDir.read, data_dirs):
        speech |= {each.name: join(each.waveform(RATE)) for each in utterance_inputs(data, None)}
        said |= data.tables["text"]
    ours = [each.text for each in transcriber.transcribe_all(speech.values(), RATE)]
    theirs = in_sherpa(export, [*speech.values()], is_live=bool(shift))
    found = [dict(zip(speech, texts, strict=True)) for texts in (ours, theirs)]
    rates = {
        name: [totals(align_all(said, each, unit).values())["error_rate"] or 0.0 for each in found]
        for name, unit in (("CER", "char"), ("WER", "word"))
    }
    for name, (own_rate, their_rate) in rates.items():
        print(f"{name}: {own_rate:.2f} % in asrkit, {their_rate:.2f} % in sherpa-onnx")
    own_wer, their_wer = rates["WER"]
    if their_wer > own_wer + TOLERANCE:
        sys.exit(f"its WER is more than {TOLERANCE} points worse")


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
