"""AN4 as both sides read it, and the command line that its benchmarks share."""

import argparse
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import soundfile

from asrkit.formats.tables import read_table, write_table
from asrkit.launch.submit import ASRKIT

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
SETS = "train", "dev", "test"


def parser(description: str | None) -> argparse.ArgumentParser:
    flags = argparse.ArgumentParser(
        description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    flags.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="for both sides")
    flags.add_argument("--corpus", type=Path, default=SHARED / "corpora" / "an4", help="AN4")
    flags.add_argument(
        "--conformer",
        type=Path,
        default=SHARED / "reference" / "espnet1_conformer",
        help="a model that ESPnet1 trained on it: model.val5.avg.best, model.json, train.yaml, "
        "specaug.yaml, dict.txt and cmvn.ark",
    )
    flags.add_argument(
        "--work", type=Path, default=ROOT / "benchmarks" / "exp" / "an4", help="for all it writes"
    )
    return flags


@dataclass(frozen=True)
class An4:
    """Kaldi's data directories, and ESPnet1's dumps with the Conformer's tokens and statistics."""

    directory: Path
    conformer: Path
    gpus: int

    @classmethod
    def prepared(cls, arguments: argparse.Namespace) -> "An4":
        for flag in "corpus", "conformer":
            if not (path := getattr(arguments, flag)).is_dir():
                sys.exit(f"{path} is missing. Give --{flag}.")
        gpus = int(arguments.device == "cuda")
        an4 = cls(arguments.work.resolve(), arguments.conformer.resolve(), gpus)
        if not an4.json(SETS[-1]).exists():
            an4._prepare(arguments.corpus)
        return an4

    @property
    def dictionary(self) -> Path:
        return self.conformer / "dict.txt"

    @property
    def weights(self) -> Path:
        return self.conformer / "model.val5.avg.best"

    def data(self, name: str) -> Path:
        return self.directory / "data" / name

    def json(self, name: str) -> Path:
        return self.directory / "dump" / name / "data.json"

    def training_flags(self, config: Path, preprocess: Path | None, outdir: Path) -> list[str]:
        """What both sides' asr_train.py take. Neither draws pictures of attention."""
        return [
            *(f"--config={config}", f"--outdir={outdir}", f"--dict={self.dictionary}"),
            *(f"--train-json={self.json('train')}", f"--valid-json={self.json('dev')}"),
            *(f"--ngpu={self.gpus}", "--backend=pytorch"),
            *("--num-save-attention=0", "--num-save-ctc=0"),
            *([f"--preprocess-conf={preprocess}"] if preprocess else []),
        ]

    def copies_as_wav(self, subset: str, count: int) -> Path:
        """A data directory that lists a set so many times, in the only format that Kaldi reads."""
        directory = self.data(f"{subset}_x{count}")
        recordings: dict[str, str] = {}
        (directory / "wav").mkdir(parents=True, exist_ok=True)
        for name, source in read_table(self.data(subset) / "wav.scp").items():
            path = directory / "wav" / f"{name}.wav"
            soundfile.write(path, *soundfile.read(source, dtype="int16"))
            recordings |= {f"{copy}-{name}": str(path) for copy in range(count)}
        write_table(directory / "wav.scp", recordings)
        return directory

    def _prepare(self, corpus: Path) -> None:
        script = ROOT / "egs" / "an4" / "asr1" / "local" / "prepare_data.py"
        subprocess.run([sys.executable, script, corpus, self.data(""), "full"], check=True)
        for name in SETS:
            data, json, dump = self.data(name), self.json(name), self.json(name).parent
            _asrkit("fbank", data, data)
            _asrkit("dump", data / "feats.scp", self.conformer / "cmvn.ark", dump)
            _asrkit("data2json", "--feat", dump / "feats.scp", data, self.dictionary, json)


def _asrkit(*arguments: object) -> None:
    subprocess.run([*ASRKIT, *map(str, arguments)], check=True)
