"""Every command that writes is run against a stranger's file, an edited file and its own input."""

import os
import re
import shlex
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest
import soundfile

from asrkit.bin.main import main
from asrkit.commands.catalog import COMMANDS, load_command
from asrkit.config.fields import names_in
from asrkit.formats.data_json import read_data_json
from asrkit.provenance.authorship import Authorship
from tests.helpers import TINY_VOCODER, flags, run
from tests.sound import tone_program
from tests.stored.formats import FIXTURES


class Case(NamedTuple):
    arguments: str
    output: str  # one of the files that it writes
    read: str  # one of those that it reads


PACK, WEIGHTS = "--model model", "--model asr/model.loss.best"
UNITS = "--units bpe --bpemodel inputs/pieces.model"
TRAINING = "--dict inputs/dict.txt --outdir out --epochs 1 --threads 1 --resume auto"
SPEECH = "--train-json inputs/data.json --valid-json inputs/data.json --batch-size 9"
FEATURES = "--cmvn inputs/cmvn.ark --fbank-config inputs/fbank.conf"
AUDIO, ARCHIVE = "talks/0.flac", "inputs/feats.1.ark"
CASES = {
    "transcribe": Case(f"{PACK} --format srt --output-dir out list.csv", "out/a.srt", AUDIO),
    "cut": Case(f"{PACK} {AUDIO} book.txt out", "out/left_out.txt", "book.txt"),
    "label": Case(f"{PACK} data out", "out/utt2conf", "model/model.safetensors"),
    "keep": Case(f"{PACK} data data out", "out/text", "data/text"),
    "speak": Case("book.txt out --program {program} --copies 1", "out/text", "book.txt"),
    "evaluate": Case(f"{PACK} data out", "out/hyp.txt", "data/text"),
    "review": Case(f"{PACK} data out", "out/ranking.txt", "data/text"),
    "compare": Case(
        "exp/decode_dev --sets dev --csv out/a.csv", "out/a.csv", "exp/decode_dev/hyp.txt"
    ),
    "report": Case("exp --out out/page.html", "out/page.html", "exp/decode_dev/hyp.txt"),
    "pack": Case(f"out {WEIGHTS} {UNITS} {FEATURES}", "out/pack.json", "asr/model.json"),
    "export": Case(f"{PACK} out/model.onnx", "out/model.onnx", "model/model.safetensors"),
    "data import": Case("list.csv out", "out/text", AUDIO),
    "data export": Case("data out", "out/cuts.jsonl.gz", "data/text"),
    "data subset": Case("data out --count 2", "out/utt2spk", "data/utt2spk"),
    "data split": Case("data out", "out/dev/text", "data/text"),
    "data combine": Case("out data", "out/text", "data/text"),
    "data copy": Case("data out --prefix x", "out/wav.scp", AUDIO),
    "data measure": Case("dumped --table cmvn.scp --ark out/a.ark", "out/a.ark", ARCHIVE),
    "suggest": Case("data out", "out/train.yaml", "data/text"),
    "fbank": Case("data out --speeds 0.9,1", "out/feats.1.ark", AUDIO),
    "cmvn": Case("dumped/feats.scp out/cmvn.ark", "out/cmvn.ark", ARCHIVE),
    "dump": Case("dumped/feats.scp inputs/cmvn.ark out", "out/feats.1.ark", ARCHIVE),
    "dict": Case(
        "data/text out/dict --units bpe --nbpe 8 --bpemodel out/bpe", "out/bpe", "data/text"
    ),
    "tokenize": Case(f"{UNITS} data/text out/text", "out/text", "inputs/pieces.model"),
    "data2json": Case(
        f"--sound {UNITS} piped inputs/dict.txt out/d.json", "out/audio/a.flac", AUDIO
    ),
    "ngram": Case("book.txt out/lm.arpa", "out/lm.arpa", "book.txt"),
    "lm-train": Case(
        f"{TRAINING} --train-label inputs/tokens.txt --valid-label inputs/tokens.txt --unit 4",
        "out/rnnlm.model.best",
        "inputs/tokens.txt",
    ),
    "asr-train": Case(f"--config asr.yaml {TRAINING} {SPEECH}", "out/model.json", ARCHIVE),
    "average": Case("--snapshots asr --num 1 --out out/mean", "out/mean", "asr/snapshot.iter.2"),
    "asr-recog": Case(
        f"{WEIGHTS} --recog-json inputs/data.json --result-label out/r", "out/r", "asr/model.json"
    ),
    "decode": Case(f"inputs/data.json out -- {WEIGHTS}", "out/hyp.txt", "asr/model.loss.best"),
    "gather": Case("gathered", "gathered/result.txt", "gathered/data.1.json"),
    "align": Case(
        f"{WEIGHTS} --bpemodel inputs/pieces.model --data-json inputs/data.json "
        "--utt-text said --output out/segments",
        "out/segments",
        "said",
    ),
    "tts-train": Case(
        f"{TRAINING} {SPEECH} --model-module monotonic --state-dim 8 --n-ceps 6",
        "out/model.loss.best",
        "inputs/dict.txt",
    ),
    "tts-decode": Case(
        "--model tts/model.loss.best --json inputs/data.json --out out/a --num-save-examples 0",
        "out/a.ark",
        "tts/model.loss.best",
    ),
    "vocoder-train": Case(
        f"{' '.join(flags(TINY_VOCODER))} --train-json sound.json --valid-json sound.json "
        "--cmvn inputs/cmvn.ark --fbank-conf inputs/fbank.conf --outdir out "
        "--epochs 1 --resume auto",
        "out/model.json",
        AUDIO,
    ),
    "vocode": Case("--model vocoder/model.loss.best data out", "out/audio/a.flac", AUDIO),
    "states": Case(f"{PACK} data out", "out/projection.mat", "model/pack.json"),
}
ONLY_PRINT = {"data validate", "data stats", "data leaks", "score", "results", "recipe"}
KEEP_WHAT_WAS_THERE = {"new", "adopt", "download", "data fix", "launch", "draft"}
# Jobs' files, audio that is named by its content, and what a training rolls over as it goes
WORKING_FILE = re.compile(
    r"(log|q|split\w*|hypotheses|audio/..|earlier.1|att_ws)/.*|log|snapshot\..*|\w+\.png"
)
SLOW = {"decode", "export"}
every_writer = pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in CASES]
)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("inputs")
    for fixture in ("snapshot.v1", "model.v2", "pack.v1", "vocoder.v1"):
        shutil.copytree(FIXTURES / fixture, directory, dirs_exist_ok=True)
    shutil.copytree(FIXTURES / "inputs", directory / "inputs")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        for folder in ("talks", "data", "piped", "dumped"):
            Path(folder).mkdir()
        samples, rate = soundfile.read("inputs/speech.flac")
        for number in range(4):
            soundfile.write(f"talks/{number}.flac", samples[number * rate // 4 :], rate)
        Path("book.txt").write_text("B D C A\n")
        Path("list.csv").write_text(f"id,audio,text\na,{AUDIO},B D C A\n")
        Path("piped/wav.scp").write_text(f"a cat {AUDIO} |\n")
        Path("data/wav.scp").write_text(
            "".join(f"{n} talks/{k}.flac\n" for k, n in enumerate("abcd"))
        )
        Path("data/text").write_text("a B D C A\nb D C A\nc C A\nd A\n")
        Path("data/utt2spk").write_text("a a\nb b\nc c\nd d\n")
        (utterance, *_), speech = read_data_json(Path("inputs/data.json")), "inputs/data.json"
        Path("dumped/feats.scp").write_text(f"{utterance.id} {utterance.features}\n")
        Path("said").write_text(f"{utterance.id}_1 {utterance.transcript.text}\n")
        run("data2json", "--sound", *UNITS.split(), "data", "inputs/dict.txt", "sound.json")
        for folder in ("gathered", "exp/decode_dev"):
            files = "--recog-json", speech, "--result-label", f"{folder}/data.1.json"
            run("asr-recog", *WEIGHTS.split(), *files)
        run("gather", "exp/decode_dev")
    return directory


@pytest.fixture
def command(name, inputs, tmp_path, monkeypatch, capsys, no_plots):
    """Runs the case in a copy of the inputs, and returns the error, if there is one."""
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "work"))
    words = shlex.split(CASES[name].arguments.format(program=shlex.quote(tone_program(tmp_path))))
    Path(CASES[name].output).parent.mkdir(parents=True, exist_ok=True)

    def command(*more):
        capsys.readouterr()
        status = main([*name.split(), *more, *words])
        return status and capsys.readouterr().err

    return command


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_says_what_it_writes(name):
    command = load_command(name)
    assert command.OUTPUTS.keys() | command.INPUTS.keys() <= names_in(command.OPTIONS)
    assert (name in CASES) + (name in ONLY_PRINT) + (name in KEEP_WHAT_WAS_THERE) == 1
    assert bool(command.OUTPUTS) == (name not in ONLY_PRINT)


@every_writer
def test_it_replaces_only_its_own_untouched_output(name, command):
    output = Path(CASES[name].output)
    output.write_text("mine\n")
    before = contents()
    said = command()
    assert f"{output} (not written by this command)" in said and "--overwrite" in said
    assert contents() == before

    assert not command("--overwrite", "true") and output.read_bytes() != b"mine\n"
    made = (path for path in contents().keys() - before.keys() if "/." not in f"/{path}")
    for path in (path for path in made if not WORKING_FILE.fullmatch("/".join(path.parts[1:]))):
        author = Authorship().of(path.resolve())
        assert author and author.is_untouched, f"{path} is not among the command's OUTPUTS"
    assert not command()

    with output.open("ab") as file:
        file.write(b"\n")
    before = contents()
    assert f"{output} (changed since it was written)" in command()
    assert contents() == before


@pytest.mark.parametrize("link", [os.symlink, os.link])
@every_writer
def test_it_never_replaces_its_input(name, command, link):
    _, output, read = CASES[name]
    link(Path(read).absolute(), output)
    before = contents()
    said = command("--overwrite", "true")
    assert "would be overwritten" in said and "give --overwrite" not in said
    assert contents() == before
