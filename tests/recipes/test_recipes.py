"""The recipes' stages, on a few utterances, from a checkout with an awkward path."""

import json
import resource
import subprocess
import sys
import tarfile
from contextlib import contextmanager

import pytest

from asrkit.bin.main import main
from asrkit.commands.data import fbank, speak
from asrkit.commands.inference import asr_recog
from asrkit.commands.training import asr_train, lm_train, tts_train, vocoder_train
from asrkit.config import Settings, sources
from asrkit.features.preprocess import Preprocess
from asrkit.formats.arpa import Arpa
from asrkit.formats.tables import read_table
from tests.helpers import ROOT

VARIABLES = {*ROOT.glob("egs/an4/*/conf/wav2vec2.conf"), ROOT / "egs/an4/asr1/conf/short.conf"}
TINY_TRAINING = """
{model-module: transformer, adim: 8, aheads: 2, elayers: 1, eunits: 8, dunits: 8, opt: adam,
 batch-size: 8, epochs: 3, num-save-attention: 0, num-save-ctc: 0, threads: 1}
"""


@contextmanager
def changed(path, old, new):
    before = path.read_text()
    path.write_text(before.replace(old, new))
    yield
    path.write_text(before)


@pytest.mark.slow
def test_all_stages_run(recipe, tmp_path, monkeypatch, capsys):
    directory, run = recipe("demo")
    listing = directory / "corpus" / "utterances.tsv"
    header, *rows = listing.read_text().splitlines(keepends=True)
    listing.write_text(
        header + "".join(r for r in rows if r.split("\t")[1] in ("adam", "ed", "zac", "f4"))
    )
    (tmp_path / "tiny.yaml").write_text(TINY_TRAINING)
    (tmp_path / "lm.yaml").write_text("{layer: 1, unit: 8, epoch: 1, threads: 1}")
    flags = ["--train-config", "tiny.yaml", "--lm-config", tmp_path / "lm.yaml", "--nj", 1]
    flags += ["--bpemode", "bpe", "--nbpe", 40, "--speed-perturb", "0.9 1.0", "--n-average", 2]
    said = run(*flags)

    experiment = directory / "exp" / "train_sp_pytorch_tiny_specaug"
    assert "0:00:00 left" in (experiment / "train.log").read_text() and "0:00:00 left" in said
    assert len(read_table(directory / "data" / "train_sp" / "text")) == 2 * 36
    assert (directory / "dump" / "test" / "deltafalse" / "data_bpe40.json").exists()
    decoded = experiment / "decode_test_model.last2.avg.best_decode_lm"
    assert read_table(decoded / "ref.txt") == read_table(directory / "data" / "test" / "text")
    assert read_table(decoded / "hyp.txt").keys() == read_table(decoded / "ref.txt").keys()
    assert [*json.loads((experiment / "model/pack.json").read_text())["scores"]] == ["dev", "test"]
    monkeypatch.chdir(directory)
    assert main(["transcribe", f"--model={experiment}/model", "data/test"]) == 0
    transcribed = dict(line.split("\t") for line in capsys.readouterr().out.splitlines())
    assert transcribed == read_table(decoded / "hyp.txt")
    assert f"| {decoded.name} " in said and (experiment / "model" / "pieces.model").exists()

    (experiment / "results" / "model.json").touch()  # times mean nothing
    with changed(directory / "conf" / "decode.yaml", "beam-size: 8", "beam-size: 2"):
        assert "./run.sh --stage 5" in run(*flags, "--stage", 6, status=1)
    with changed(directory / "conf" / "fbank.conf", "=40", "=40\n--low-freq=300"):
        assert "./run.sh --stage 1" in run(*flags, "--stage", 6, status=1)
    with changed(directory / "data" / "test" / "text", "\n", " UP\n"):
        said = run(*flags, "--stage", 4, status=1)
    assert "data/test/text has changed" in said and "--stage 2" in said and "== stage" not in said

    directory = directory.rename(directory.with_name("moved"))
    experiment, (_, run) = directory / "exp" / experiment.name, recipe("demo", "moved")
    held_out = next(iter(read_table(directory / "data" / "test" / "text").values()))
    (tmp_path / "more.txt").write_text(f"{held_out}\nSEVENTEEN\n")
    flags += ["--word-ngram-order", 2, "--lm-text", tmp_path / "more.txt"]
    run(*flags, "--stage", 3, "--resume", "auto", "--use-wordlm", "true", "--lm-vocabsize", 7)
    words = json.loads((directory / "exp/train_rnnlm_pytorch_lm_word7/model.json").read_text())
    log = experiment / f"{decoded.name}_word7_word2gram" / "log" / "decode.1.log"
    assert words["n_vocab"] == 7 + 3 and "--word-rnnlm" in log.read_text()
    sentences = (directory / "exp/word_ngram_train/train.txt").read_text().splitlines()
    assert sentences[36:] == ["SEVENTEEN"]
    assert "SEVENTEEN" in Arpa.read(experiment / "model" / "word_ngram.arpa").unigrams


@pytest.mark.parametrize(
    ("stage", "maker"), [(0, -1), (1, 0), (2, 0), (3, 2), (4, 2), (5, 4), (6, 5)]
)
def test_a_stage_without_its_input_says_which_stage_makes_it(recipe, stage, maker):
    _, run = recipe("an4")
    assert f"Stage {maker} makes it" in run("--stage", stage, status=1)


def test_help_and_mistakes(recipe):
    _, run = recipe("an4")
    assert "--datadir" in (said := run("--help")) and "--stop-stage" in said
    assert "takes a whole number" in run("--stage", "one", status=1)


def test_an4_is_found_and_split(recipe, shared):
    directory, run = recipe("an4")
    for _ in range(2):  # a stage can be run again
        run("--stop-stage", 0, ASRKIT_CORPORA=str(shared / "corpora"))
    dev, train, test = (
        read_table(directory / "data" / name / "text") for name in ("dev", "train", "test")
    )
    assert [len(dev), len(train), len(test)] == [100, 848, 130] and max(dev) < min(train)
    assert dev["fash-an251-b"] == "YES" and len(" ".join(test.values()).split()) == 773


def test_the_study_hides_three_speakers_transcripts_in_four(recipe, shared):
    directory, run = recipe("an4", "semi1")
    run("--stop-stage", 0, "--datadir", shared / "corpora")
    train, hidden, oracle = (
        read_table(directory / "data" / name / "utt2spk")
        for name in ("train", "unlabeled", "oracle")
    )
    assert [len(train), len(hidden), len(oracle)] == [217, 631, 848] and train | hidden == oracle
    assert sorted({*train.values()}) == sorted({*oracle.values()})[::4]
    assert not (directory / "data" / "unlabeled" / "text").exists()


def test_the_cycles_study_hides_the_other_half_of_what_is_unpaired(recipe, shared):
    directory, run = recipe("an4", "asrtts1")
    run("--stop-stage", 0, "--datadir", shared / "corpora")
    data = directory / "data"
    parts = [
        {name.split("-")[0] for name in read_table(data / table)}
        for table in ("train/text", "speech_only/wav.scp", "text_only/text")
    ]
    speakers = sorted(set.union(*parts))
    assert parts == [{*speakers[::4]}, {*speakers[1::4], *speakers[2::4]}, {*speakers[3::4]}]
    assert not (data / "speech_only" / "text").exists()
    assert [path.name for path in (data / "text_only").iterdir()] == ["text"]


def test_the_unpaired_study_never_holds_a_pair(recipe, shared, tmp_path):
    directory, _ = recipe("an4", "unpaired1")
    script = directory.with_name("asr1") / "local" / "prepare_data.py"
    subprocess.run(
        [sys.executable, script, shared / "corpora/an4", tmp_path, "unpaired"], check=True
    )
    texts, speech = (
        {name.split("-")[0] for name in read_table(tmp_path / table)}
        for table in ("text_only/text", "unlabeled/wav.scp")
    )
    everyone = {*read_table(tmp_path / "oracle" / "spk2utt")}
    assert texts and speech == everyone - texts and texts < everyone
    assert not (tmp_path / "unlabeled" / "text").exists() and not (tmp_path / "train").exists()


@pytest.mark.slow
def test_an4_is_downloaded_and_may_be_sphere(recipe, shared, tmp_path):
    directory, run = recipe("an4")
    url = (tmp_path / "an4.tar.gz").as_uri()
    assert "unpack it so that its folder is" in run("--data-url", url, status=1)
    with tarfile.open(tmp_path / "an4.tar.gz", "w:gz") as archive:
        archive.add(shared / "corpora" / "an4_sphere_sample", "an4-commit")
    run("--data-url", url, "--stop-stage", 1, "--nj", 1)
    assert len(read_table(directory / "dump" / "test" / "deltafalse" / "feats.scp")) == 2


@pytest.mark.parametrize(
    "path",
    sorted({*ROOT.glob("egs/*/*/conf/*.[cy]*"), *ROOT.glob("utils/conf/*")} - VARIABLES),
    ids=lambda path: str(path.relative_to(ROOT)),
)
def test_every_config_is_understood(path):
    commands = {
        "decode": asr_recog,
        "lm": lm_train,
        "fbank": fbank,
        "pitch": fbank,
        "speak": speak,
        "tts": tts_train,
        "univnet": vocoder_train,
    }
    if path.stem.startswith("specaug"):
        assert Preprocess.read(path).transforms
    else:
        command = commands.get(path.stem.split("_")[0], asr_train)
        classes = [*command.OPTIONS, *getattr(command, "PLUGIN_OPTIONS", ())]
        Settings(sources.from_file(path)).refuse_unknown(classes)


def test_the_demos_sets_share_no_voice_and_no_sentence():
    corpus = ROOT / "egs" / "demo" / "asr1" / "corpus"
    rows = [line.split("\t") for line in (corpus / "utterances.tsv").read_text().splitlines()[1:]]
    for column in (1, 5):
        assert len({row[column] for row in rows}) == len({(row[0], row[column]) for row in rows})
    assert sum(path.stat().st_size for path in corpus.rglob("*")) <= 3_000_000


@pytest.mark.parametrize(("corpus", "kind"), [("an4", "content"), ("librispeech", "md5")])
def test_a_download_from_the_default_address_is_checked(recipe, tmp_path, corpus, kind):
    directory, run = recipe(corpus)
    script = directory / "local" / "corpus.sh"
    address = f"data_url={(tmp_path / 'served').as_uri()}/"
    script.write_text(script.read_text().replace("data_url=https://", address))
    served = tmp_path / "served"
    name = run("--stop-stage", -1, status=1).split(served.as_uri())[1].split()[0]
    (path := served / name.strip("/")).parent.mkdir(parents=True)
    with tarfile.open(path, "w:gz") as archive:
        archive.add(script, "corpus/another file")
    assert f"its checksum is {kind}:" in run("--stop-stage", -1, status=1)


def test_a_full_disk_in_stage_0_is_named(tmp_path):
    demo = ROOT / "egs" / "demo" / "asr1"
    done = subprocess.run(
        [sys.executable, "-B", demo / "local" / "prepare_data.py", demo / "corpus", tmp_path],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and len(done.stderr.splitlines()) == 1
    assert "utt2spk: cannot be written" in done.stderr
