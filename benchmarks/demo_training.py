"""Training commands on the demo corpus, once egs/demo/asr1/run.sh --stop-stage 2 has run."""

import sys
from pathlib import Path

from asrkit.formats.training_log import Record, read_log

BENCHMARKS = Path(__file__).resolve().parent
DEMO = BENCHMARKS.parent / "egs" / "demo" / "asr1"


def command(config: str | Path, outdir: Path, *flags: str) -> list[str]:
    train, dev = (
        DEMO / "dump" / name / "deltafalse" / "data_word.json" for name in ("train", "dev")
    )
    if not dev.exists():
        sys.exit(f"First run {DEMO / 'run.sh'} --stop-stage 2")
    return [
        *(sys.executable, "-m", "asrkit", "asr-train", f"--outdir={outdir}"),
        *(
            f"--config={BENCHMARKS / 'conf' / config}",
            f"--preprocess-conf={DEMO}/conf/specaug.yaml",
        ),
        *(f"--train-json={train}", f"--valid-json={dev}"),
        f"--dict={DEMO}/data/lang_word/train_units.txt",
        *("--num-save-attention=0", "--num-save-ctc=0", "--resume=auto", *flags),
    ]


def last_record(outdir: Path) -> Record:
    return read_log(outdir / "log")[-1]
