"""The peak memory of a transducer's training step, on 16 utterances of 15 s with 1,000 pieces.

python benchmarks/transducer_memory.py
"""

import resource

import torch

from asrkit.config import Settings
from asrkit.data.batch import SpeechBatch
from asrkit.families.registry import named_family
from asrkit.formats.vocabulary import Vocabulary

ROWS, FRAMES, BINS, TOKENS, PIECES = 16, 1500, 80, 70, 1000
MODEL = {"adim": 144, "elayers": 6, "eunits": 576, "frontend_channels": 32, "use_cnn_module": True}


def main() -> None:
    vocabulary = Vocabulary.of_units(map(str, range(PIECES)))
    settings = Settings.from_stored(MODEL, "the model")
    model, _ = named_family("conformer_transducer").start(settings, BINS, vocabulary)
    batch = SpeechBatch.of_espnet_tensors(
        torch.randn(ROWS, FRAMES, BINS),
        torch.full([ROWS], FRAMES),
        torch.randint(2, PIECES, [ROWS, TOKENS]),
    )
    encoded = model.encoder(batch.features, batch.feature_lengths)
    model.log_probs_of(encoded, batch.transcripts()).sum().backward()
    logits = 4 * ROWS * encoded.frames.size(1) * (TOKENS + 1) * len(vocabulary)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(f"the process took {peak / 1e9:.2f} GB; all logits at once would take {logits / 1e9:.2f}")


if __name__ == "__main__":
    main()
