"""The time and memory of each stage's command on AN4's training set, and on ten copies of it.

The networks are tiny and train for one epoch, so that what grows with the data shows.
"""

import shutil
from pathlib import Path

from an4 import An4, parser
from measuring import Cost, Side, measure

from asrkit.formats.tables import read_table, write_table
from asrkit.launch.submit import ASRKIT
from asrkit.report.tables import table

ASR = "--model-module=conformer --adim=32 --aheads=2 --elayers=1 --eunits=64 --dlayers=1"
ASR += " --dunits=64 --frontend-channels=8 --num-save-attention=0 --num-save-ctc=0"
SETS = "--train-json=data.json --valid-json=data.json --dict=dict --batch-size=32 --epochs=1"
COMMANDS = {
    "checking": "data validate data",
    "filterbanks": "fbank data fbank",
    "statistics": "cmvn fbank/feats.scp cmvn.ark",
    "dumping": "dump fbank/feats.scp cmvn.ark dump",
    "the dictionary": "dict data/text dict",
    "data.json": "data2json --feat=dump/feats.scp data dict data.json",
    "tokenising": "tokenize data/text tokens",
    "the LM": "lm-train --train-label=tokens --valid-label=tokens --dict=dict --epoch=1 --layer=1 "
    "--unit=32 --outdir=lm",
    "the recogniser": f"asr-train {SETS} {ASR} --opt=adam --outdir=asr",
    "the TTS": f"tts-train {SETS} --model-module=monotonic --states-per-token=2 --outdir=tts",
    "decoding": "decode data.json decoded -- --model=asr/model.loss.best --search=greedy",
}


def costs(an4: An4, copies: int, directory: Path) -> list[Cost]:
    shutil.rmtree(directory, ignore_errors=True)
    for name in "wav.scp", "text", "utt2spk":
        rows = read_table(an4.data("train") / name).items()
        own = "{0}-{1}" if name == "utt2spk" else "{1}"
        copied = {f"{n}-{key}": own.format(n, value) for n in range(copies) for key, value in rows}
        write_table(directory / "data" / name, copied)
    commands = ([*ASRKIT, *line.split()] for line in COMMANDS.values())
    return [measure(Side(str(command), [command], directory=directory)) for command in commands]


def main() -> None:
    an4 = An4.prepared(parser(__doc__).parse_args())
    usual, larger = (costs(an4, copies, an4.directory / "stages") for copies in (1, 10))
    rows = [
        [
            name,
            *(f"{each.seconds:.1f}" for each in both),
            *(f"{each.gigabytes:.2f}" for each in both),
        ]
        for name, *both in zip(COMMANDS, usual, larger, strict=True)
    ]
    print(table(["", "s, once", "ten times", "GB, once", "ten times"], rows))


if __name__ == "__main__":
    main()
