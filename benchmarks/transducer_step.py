"""Time a transducer's forward and backward pass beside ESPnet1's, with the same weights.

    tools/peers/espnet/bin/python benchmarks/transducer_step.py

ESPnet1's loss is a compiled extension that pip cannot install. Its side is timed with only the
log-softmax that the extension starts from, so the true ratio is higher.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from espnet.nets.pytorch_backend.e2e_asr_transducer import E2E
from torch import Tensor

from asrkit.data.batch import SpeechBatch
from asrkit.families.description import load_asr
from asrkit.families.interface import AsrModel
from asrkit.formats.vocabulary import Vocabulary
from asrkit.machine.devices import prepare_device
from asrkit.report.tables import table

ROWS, BINS, REPEATS = 16, 80, 3
MODEL = {"etype": "blstmp", "elayers": 3, "subsample": "1_2_2_1", "eunits": 256, "eprojs": 256}
MODEL |= {"dunits": 256, "dec_embed_dim": 256, "joint_dim": 256}
# The longest utterance's frames and tokens, and the vocabulary. The shortest has two thirds.
BATCHES = {"4 s, in letters": (400, 40, 30), "6 s, in 1,000 pieces": (600, 30, 1000)}


def log_softmax_alone(logits: Tensor, *_: Tensor) -> Tensor:
    return -logits.log_softmax(dim=-1)[..., 0].sum() / ROWS


def both_models(units: int) -> tuple[AsrModel, Any]:
    loss = SimpleNamespace(RNNTLoss=lambda **_: log_softmax_alone)
    sys.modules["warprnnt_pytorch"] = loss  # type: ignore[assignment]
    tokens = Vocabulary.of_units(map(str, range(units))).tokens
    arguments = vars(E2E.add_arguments(argparse.ArgumentParser()).parse_args([])) | MODEL
    arguments |= {"char_list": tokens, "sym_space": "<space>", "sym_blank": "<blank>"}
    arguments |= {"model_module": f"{E2E.__module__}:E2E", "report_cer": False, "report_wer": False}
    theirs = E2E(BINS, len(tokens), argparse.Namespace(**arguments))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.json").write_text(json.dumps([BINS, len(tokens), arguments]))
        torch.save(theirs.state_dict(), weights := Path(folder, "model.loss.best"))
        ours, _ = load_asr(weights)
    return ours.train(), theirs


def seconds_of(loss: Callable[[], Tensor]) -> float:
    started = time.perf_counter()
    loss().backward()
    return time.perf_counter() - started


def race(frames: int, tokens: int, units: int) -> list[str]:
    ours, theirs = both_models(units)
    shares, targets = torch.linspace(1, 2 / 3, ROWS), torch.randint(2, units, [ROWS, tokens])
    targets[torch.arange(tokens) >= tokens * shares[:, None]] = -1
    tensors = torch.randn(ROWS, frames, BINS), (frames * shares).long(), targets
    batch = SpeechBatch.of_espnet_tensors(*tensors)

    def our_loss() -> Tensor:
        encoded = ours.encoder(batch.features, batch.feature_lengths)
        return -ours.log_probs_of(encoded, batch.transcripts()).sum()

    runs = [(seconds_of(our_loss), seconds_of(lambda: theirs(*tensors))) for _ in range(REPEATS)]
    own, other = map(statistics.median, zip(*runs, strict=True))
    return [f"{own:.2f}", f"{other:.2f}", f"{other / own:.2f}"]


if __name__ == "__main__":
    prepare_device(None)  # its allocator and its flushing of denormal numbers serve both sides
    rows = [[name, *race(*shape)] for name, shape in BATCHES.items()]
    print(table([f"{ROWS} utterances of up to", "asrkit s", "ESPnet1 s", "ratio"], rows))
