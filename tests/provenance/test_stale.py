"""Nothing that was made from other files than today's is used without a word."""

import os
import shutil
from pathlib import Path

import pytest
import soundfile

from asrkit.bin.main import main
from asrkit.provenance.relocation import follow_move
from asrkit.stored.made_from import SUFFIX, record_path
from tests.helpers import TINY, flags, run

COMMON = "--dict dict.txt --patience 0 --threads 1 --opt adam --epochs 1"
MODELS = "--config decode.yaml --model exp/results/model.loss.best --rnnlm lm/rnnlm.model.best"
COMMANDS = {
    "fbank": "fbank --config fbank.conf data fbank",
    "cmvn": "cmvn fbank/feats.scp cmvn.ark",
    "dump": "dump fbank/feats.scp cmvn.ark dump",
    "dict": "dict --units word data/text dict.txt",
    "json": "data2json --units word --feat dump/feats.scp data dict.txt dump/data.json",
    "tokens": "tokenize --units word data/text lm.txt",
    "lm": f"lm-train {COMMON} --train-label lm.txt --valid-label lm.txt --outdir lm --unit 8",
    "train": f"asr-train {COMMON} {' '.join(flags(TINY))} --batch-size 16 --outdir exp/results "
    "--train-json dump/data.json --valid-json dump/data.json "
    "--num-save-attention 0 --num-save-ctc 0",
    "recog": f"asr-recog {MODELS} --recog-json dump/data.json "
    "--result-label exp/decode_a/data.1.json",
    "gather": "gather exp/decode_a",
    "pack": f"pack exp/model {MODELS} --fbank-config fbank.conf --cmvn cmvn.ark "
    "--scores exp/decode_a",
}
FEATURES = ("fbank", "cmvn", "dump", "json")
RESUME = "--resume auto --epochs 2"


def do(*steps, more=""):
    for step in steps:
        run(*f"{COMMANDS[step]} {more}".split())


def edit(name, old, new):
    before = Path(name).read_text()
    assert old in before
    Path(name).write_text(before.replace(old, new))


@pytest.fixture(scope="module")
def finished(tones, tmp_path_factory):
    directory = tmp_path_factory.mktemp("finished")
    shutil.copytree(tones.directory, directory / "data")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        patch.setattr(
            "asrkit.commands.training.running.plot_curves", lambda records, directory: None
        )
        edit("data/wav.scp", str(tones.directory), "data")
        Path("fbank.conf").write_text("--num-mel-bins=16\n")
        Path("decode.yaml").write_text("search: greedy\nlm-weight: 0.1\n")
        do(*COMMANDS)
    return directory


@pytest.fixture
def refusal(finished, tmp_path, monkeypatch, capsys, no_plots):
    """Works in a copy of the finished directory, and gives what a step is refused with."""
    monkeypatch.chdir(shutil.copytree(finished, tmp_path / "a 'copy' é", copy_function=shutil.copy))
    follow_move([Path("fbank"), Path("dump")], [Path("data")])

    def refusal(step, more=""):
        capsys.readouterr()
        assert main(f"{COMMANDS[step]} {more}".split()) == 1
        return capsys.readouterr().err

    return refusal


def test_a_copy_or_the_same_made_again_is_not_stale(refusal, finished, capsys):
    assert str(finished) not in Path("dump/data.json").read_text()
    edit("fbank.conf", "\n", " # a comment\n")
    do("pack", more="--scores")
    assert "warning" not in capsys.readouterr().err
    do("dump", more="--nj 2")
    assert "dump/feats.scp has changed since dump/data.json" in refusal("recog")  # its offsets
    do("json")
    do("train", more=RESUME)
    assert Path("exp/results/snapshot.ep.2").exists()


def test_what_has_no_records_is_not_stale(refusal, capsys):
    for record in Path().rglob(f".*{SUFFIX}"):
        record.unlink()
    do("pack", "recog", "gather", more="--overwrite")
    assert "is left out of the pack" in capsys.readouterr().err
    do("train", more=RESUME)
    run("results", "exp")
    out, err = capsys.readouterr()
    assert "decode_a" in out and "left out" not in err


@pytest.mark.parametrize("has_records", [True, False])
@pytest.mark.parametrize("step", ["train", "lm"])
def test_a_dictionary_of_the_same_size_is_not_resumed_with(refusal, step, has_records):
    for record in () if has_records else Path().rglob(f".*{SUFFIX}"):
        record.unlink()
    edit("data/text", " A", " Z")
    do("dict", "json", "tokens", more="" if has_records else "--overwrite")
    before = Path("exp/results/model.json").read_bytes()
    assert "have changed: the dictionary (dict.txt)" in refusal(step, RESUME)
    assert Path("exp/results/model.json").read_bytes() == before


def test_other_features_of_the_same_size_are_refused(refusal):
    edit("fbank.conf", "\n", "\n--low-freq=200\n")
    assert "fbank.conf has changed since fbank/feats.scp was made" in refusal("train")
    assert "low-freq is 200.0 and was 20.0" in refusal("pack", "--scores")
    do(*FEATURES)
    assert "the training data or its features" in refusal("train", RESUME)
    assert "low-freq is 200.0 and was 20.0" in refusal("recog")
    record_path(Path("dump/data.json")).unlink()  # as when data2json.sh prints it
    assert "low-freq is 200.0 and was 20.0" in refusal("recog")


def test_other_statistics_are_refused_unless_that_is_allowed(refusal, monkeypatch, capsys):
    Path("some.scp").write_text(Path("fbank/feats.scp").read_text().splitlines()[0])
    run("cmvn", "some.scp", "cmvn.ark")
    assert "the CMVN statistics differ" in refusal("pack", "--scores")
    do("dump", "json")
    assert "the CMVN statistics differ" in refusal("recog")
    monkeypatch.setenv("ASRKIT_ALLOW_STALE", "true")
    do("recog")
    assert "warning: dump/data.json does not have the features" in capsys.readouterr().err


def change_a_recording():
    samples, rate = soundfile.read(path := "data/s0-00.wav")
    soundfile.write(path, samples / 2, rate)


def change_the_text_but_not_its_size_or_time():
    before = os.stat("data/text")
    edit("data/text", " A", " B")
    os.utime("data/text", ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    ("change", "named", "command"),
    [
        (change_the_text_but_not_its_size_or_time, "data/text", "dict"),
        (lambda: Path("data/segments").write_text("s0-00 s0-00 0 1\n"), "data/segments", "fbank"),
        (change_a_recording, "data/wav.scp", "fbank"),
        (lambda: edit("data/wav.scp", "/s0-00", "/s1-01"), "data/wav.scp", "fbank"),
        (lambda: edit("dict.txt", "A ", "Z "), "dict.txt", "data2json"),
    ],
)
def test_an_edit_is_named_with_what_to_run_again(refusal, capsys, change, named, command):
    change()
    for step in ("train", "recog", "gather", "pack"):
        said = refusal(step)
        assert f"{named} has changed" in said and f"with asrkit {command}" in said
    run("results", "exp")
    assert f"warning: {named} has changed" in capsys.readouterr().err


def test_features_and_audio_may_be_deleted(refusal):
    for path in (*Path("fbank").glob("*.ark"), *Path("data").glob("*.wav")):
        path.unlink()
    do("train", more=RESUME)


def test_a_pack_has_what_was_scored(refusal):
    assert "another --rnnlm" in refusal("pack", "--rnnlm=")
    assert "another --model" in refusal("pack", "--model exp/results/snapshot.ep.1")
    do("lm", more="--seed 2")
    assert "lm/rnnlm.model.best, lm have changed" in refusal("pack")
    do("recog", "gather", "pack")


def test_scores_of_an_earlier_training_are_left_out(refusal, capsys):
    do("train")
    assert main(["results", "exp"]) == 1
    assert "scored before it was trained again: decode_a" in capsys.readouterr().err


def test_a_model_outlives_its_data_but_not_in_its_recipe(refusal, monkeypatch):
    monkeypatch.setenv("ASRKIT_STAGE", "4")
    do("train")
    edit("data/text", " A", " A A")
    do("dict", "json", "tokens", "lm")
    assert "since exp/results was made. Start from stage 4" in refusal("recog")
    monkeypatch.delenv("ASRKIT_STAGE")
    do("recog")


def test_a_damaged_or_later_record_is_named(refusal):
    edit(path := record_path(Path("dict.txt")), '"asrkit_format": ', '"asrkit_format": 9')
    assert "Upgrade asrkit" in refusal("json")
    path.write_text("[]")
    assert f"{path}: this record is damaged" in refusal("json")


def test_a_word_ngram_is_packed_as_it_was_scored(refusal):
    words = "--word-ngram words.arpa --search beam"
    run("ngram", "lm.txt", "words.arpa")
    assert "greedy search takes no word n-gram" in refusal("recog", "--word-ngram words.arpa")
    assert "scored with another --word-ngram" in refusal("pack", words)
    do("recog", more=words)
    do("gather")
    do("pack", more=words)
    assert Path("exp/model/word_ngram.arpa").read_bytes() == Path("words.arpa").read_bytes()
    edit("lm.txt", "A", "B")
    assert "lm.txt has changed since words.arpa was made" in refusal("recog", words)
