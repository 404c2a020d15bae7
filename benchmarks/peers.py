"""Time asrkit beside ESPnet, sherpa-onnx and Kaldi on AN4: in turn, on the same data and settings.

Run tools/install_peers.sh first, and nothing else meanwhile.
"""

import compileall
import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from an4 import ROOT, SHARED, An4, parser
from measuring import Cost, measure, summary
from races import ESPNET_PYTHON, Race, decoding, features, training, transcribing


def run(race: Race, output: Path, repeats: int) -> None:
    costs: dict[str, list[Cost]] = {side.name: [] for side in race.sides}
    for _ in range(repeats):
        shutil.rmtree(output, ignore_errors=True)
        output.mkdir()
        for side in race.sides:
            costs[side.name].append(cost := measure(side))
            print(f"{side.name}: {cost.seconds:.1f} s", file=sys.stderr)
    print(f"\n{race.title}\n\n{summary(costs)}\n{race.compare()}", flush=True)


def main() -> None:
    flags = parser(__doc__)
    names = "conformer", "blstmp", "decoding", "recordings", "clips", "fbank", "pitch", "all"
    flags.add_argument("race", choices=names)
    flags.add_argument("--repeats", type=int, default=3, help="runs of each side")
    flags.add_argument(
        "--blstmp",
        type=Path,
        default=SHARED / "formats" / "espnet1_conf" / "an4" / "train_mtlalpha0.5.yaml",
        help="the config of ESPnet1's AN4 tutorial",
    )
    arguments = flags.parse_args()
    if not ESPNET_PYTHON.exists():
        sys.exit("First run tools/install_peers.sh")
    compileall.compile_dir(ROOT / "asrkit", quiet=1)  # as pip has done for the peer
    an4 = An4.prepared(arguments)
    output = an4.directory / "race"
    races: dict[str, Callable[[An4, Path], Race]] = {
        "conformer": training.conformer,
        "blstmp": partial(training.blstmp, config=arguments.blstmp),
        "decoding": decoding.beam_search,
        "recordings": partial(transcribing.transcribing, as_clips=False),
        "clips": partial(transcribing.transcribing, as_clips=True),
        "fbank": features.filterbanks,
        "pitch": features.pitch,
    }
    for name in races if arguments.race == "all" else [arguments.race]:
        run(races[name](an4, output), output, arguments.repeats)


if __name__ == "__main__":
    main()
