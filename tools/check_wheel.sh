#!/usr/bin/env bash
# A newcomer's path, outside the checkout: install a wheel, turn a CSV into a model, move it, use it.
#   tools/check_wheel.sh [REQUIREMENT]   such as git+file:///path/to/clone, instead of the wheel
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset PYTHONPATH PYTHONDONTWRITEBYTECODE # so that only what is imported is compiled, and once
mkdir "$scratch/source" "$scratch/a new user"
cd "$scratch/a new user"

python3 -m venv env
PATH=$PWD/env/bin:$PATH
if [ $# -eq 0 ]; then # from a copy, or setuptools would add what an earlier build left behind
    git -C "$root" ls-files -z | tar -C "$root" --null -T - -cf - | tar -C "$scratch/source" -xf -
    pip wheel --quiet --no-deps --wheel-dir "$scratch" "$scratch/source"
    set -- "$scratch"/asrkit-*.whl
fi
pip install --quiet --no-compile --constraint "$root/tools/constraints.txt" "$1"

python3 - "$root/egs/demo/asr1/corpus" <<'END'
import csv, sys
from pathlib import Path
import soundfile

corpus = Path(sys.argv[1])
Path("my audio").mkdir()
with open(corpus / "utterances.tsv") as listing, open("recordings.csv", "w", newline="") as sheet:
    csv.writer(sheet).writerow(["audio", "text", "speaker"])
    rows = list(csv.reader(listing, delimiter="\t"))[1:]
    voices = {path.stem: soundfile.read(path) for path in corpus.glob("audio/*.ogg")}
    for _, voice, name, start, end, text in rows:
        (samples, rate), path = voices[voice], f"my audio/{name}.wav"
        soundfile.write(path, samples[round(float(start) * rate) : round(float(end) * rate)], rate)
        csv.writer(sheet).writerow([path, text, voice])
soundfile.write("interview.mp3", samples[: 10 * rate], rate)
END

# The scripts must have stayed executable in the wheel.
mkdir old-recipe
echo '. ./path.sh; echo "epochs: 3" >a.yaml; get_yaml.py a.yaml epochs' >old-recipe/run.sh
asrkit adopt old-recipe
[ "$(cd old-recipe && bash run.sh)" = 3 ]

# As in docs/train.md, but for the epochs.
asrkit new my-recipe
my-recipe/run.sh --data recordings.csv --normalize lower,punctuation --epochs 6
asrkit transcribe --model my-recipe/exp/asr/model interview.mp3

asrkit report my-recipe/exp/asr
mv my-recipe/exp/asr/model "shipped model"
mv my-recipe/data/test test
rm -r my-recipe

mapfile -t files < <(cut -d' ' -f2- test/wav.scp)
asrkit transcribe --model "shipped model" "${files[@]}" | cut -f2 | paste <(cut -d' ' -f1 test/wav.scp) - >hyp.txt
asrkit score --ref test/text --hyp hyp.txt --json true | python3 -c '
import json, sys
rate = json.load(sys.stdin)["error_rate"]
print(f"The moved model has a WER of {rate:.1f} % on new voices.")
sys.exit(rate > 25)'
