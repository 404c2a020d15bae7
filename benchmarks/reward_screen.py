"""Does a reward know what the recogniser does not? Prints the WER of its n-best lists, re-ranked.

    python benchmarks/reward_screen.py NBEST_JSON TTS DATA_JSON

NBEST_JSON is from asr_recog.py --nbest 30 on dev, with word units. DATA_JSON lists what the TTS
rebuilds of that speech, and its transcripts. Train with a reward only if some weight beats 0.
"""

import sys
from pathlib import Path

import torch

from asrkit.files import read_json
from asrkit.formats.data_json import read_data_json
from asrkit.objectives.policy import with_worst_costs
from asrkit.objectives.reward import RewardModel, StoredTargets
from asrkit.report.tables import table
from asrkit.scoring.alignment import count_errors
from asrkit.weights.trained import load_tts

WEIGHTS = 0, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 1000  # of the reward's log-likelihood


def main(nbest_json: Path, weights: Path, data_json: Path) -> None:
    tts, _ = load_tts(weights)
    reward, targets = RewardModel(tts), StoredTargets(data_json, tts, None)
    lists, errors, words = read_json(nbest_json)["utts"], torch.zeros(len(WEIGHTS) + 1), 0
    for utterance in read_data_json(data_json):
        nbest = lists[utterance.id]["output"]
        rivals = [[t for t in map(int, h["rec_tokenid"].split()) if t != tts.end] for h in nbest]
        costs = reward.costs(rivals, *targets.of([utterance.id])).total
        costs = with_worst_costs(costs)[0] * utterance.frames
        scores = torch.tensor([each["score"] for each in nbest])
        own = torch.tensor([count_errors(utterance.token_ids, rival) for rival in rivals])
        errors += torch.stack([*(own[(scores - w * costs).argmax()] for w in WEIGHTS), own.min()])
        words += len(utterance.token_ids)
    rows = zip([*map(str, WEIGHTS), "the best of each list"], errors.tolist(), strict=True)
    print(table(["weight", "WER %"], [[name, f"{100 * n / words:.2f}"] for name, n in rows]))


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
