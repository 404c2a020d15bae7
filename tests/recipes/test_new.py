"""`asrkit new`, and the settings that it suggests."""

import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from asrkit.bin.main import main
from asrkit.commands.data import fbank
from asrkit.commands.inference import asr_recog
from asrkit.commands.training import asr_train, lm_train
from asrkit.config import Settings, sources
from asrkit.features.preprocess import Preprocess
from asrkit.recipes.suggestions import Suggestions
from tests.helpers import ROOT, run

COMMANDS = ["TURN ON", "TURN OFF"] * 50
DIGITS = str.maketrans("0123456789", "ABCDEFGHIJ", "s-")
PROSE = [f"word{number} and another" for number in range(50)]


@pytest.mark.parametrize(
    ("hours", "transcripts", "pretrained", "units"),
    [
        (0.001, COMMANDS, False, "word"),
        (0.5, COMMANDS, True, "char"),
        (2, PROSE, False, "char"),
        (10, PROSE, False, "char"),
        (10, PROSE, True, "char"),
        (500, PROSE, False, "unigram"),
        (500, ["你好世界"] * 99, False, "char"),
    ],
)
def test_every_suggestion_is_understood(tmp_path, hours, transcripts, pretrained, units):
    suggested = Suggestions(3600 * hours, transcripts, pretrained)
    assert suggested.units == units
    commands = {"decode": asr_recog, "lm": lm_train, "fbank": fbank}
    for name, config in suggested.configs().items():
        (path := tmp_path / name).write_text(yaml.safe_dump(config))
        if name == "specaug":
            assert Preprocess.read(path).transforms
            continue
        command = commands.get(name, asr_train)
        classes = [*command.OPTIONS, *getattr(command, "PLUGIN_OPTIONS", ())]
        Settings(sources.from_file(path)).refuse_unknown(classes)


def test_more_speech_gets_a_larger_model_and_fewer_epochs():
    little, much = (Suggestions(3600 * hours, PROSE).configs()["train"] for hours in (0.1, 100))
    assert little["adim"] < much["adim"] and little["epochs"] > much["epochs"]


def test_whispers_schedule_fits_the_run():
    minutes = 2, 10, 200, 6000
    runs = [Suggestions(60 * n, PROSE, True, has_decoder=True).configs() for n in minutes]
    for configs, length in zip(runs, minutes, strict=True):
        train = configs["fine_tune"]
        for each in (train, train | configs["continue"]):
            updates = each["epochs"] * length * 6000 / each["batch-frames-in"]
            assert 0 < each["warmup-updates"] < updates / 5 and updates >= 40
        assert train["patience"] and not configs["continue"]["patience"]
    keeping = Suggestions(600, PROSE, True, has_decoder=True, keeps_speech=True).configs()
    assert keeping["fine_tune"]["anchor-decay"] > runs[1]["fine_tune"]["anchor-decay"]
    for falling in ("epochs", "anchor-decay"):
        values = [configs["fine_tune"][falling] for configs in runs]
        assert values == sorted(values, reverse=True) and values[0] > values[-1] > 0


def test_a_new_language_gets_a_ctc_branch_and_students_that_hear_all_the_speech():
    def suggested(minutes, **more):
        return Suggestions(60 * minutes, PROSE, True, has_decoder=True, **more)

    known, new = suggested(10), suggested(10, is_new_language=True, unlabeled_seconds=11_000)
    assert "letter-ctc-weight" not in known.configs()["fine_tune"]
    assert "generations" not in known.variables() and new.variables()["generations"] > 1
    seed, student = new.configs()["fine_tune"], new.configs()["continue"]
    assert seed["letter-ctc-weight"] > 0 < new.configs()["decode"]["ctc-weight"]
    assert "true-length" in student.keys() - seed.keys()
    assert suggested(60, is_new_language=True).configs()["fine_tune"]["true-length"]
    more = suggested(10, is_new_language=True, unlabeled_seconds=33_000).configs()["continue"]
    assert more["epochs"] == pytest.approx(3 * student["epochs"], abs=1)


@pytest.mark.parametrize("name", ["train", "decode", "specaug"])
def test_speech_like_speechocean762_gets_that_recipes_settings(name):
    suggested = Suggestions(154.9 * 60, PROSE).configs()[name]
    five_hours = Suggestions(5 * 3600, PROSE).configs()
    assert five_hours[name] | {"epochs": 0} == suggested | {"epochs": 0}
    assert five_hours["fbank"] == {"num-mel-bins": 40}
    measured = yaml.safe_load((ROOT / f"egs/speechocean762/asr1/conf/{name}.yaml").read_text())
    if "lr" in measured:
        measured["lr"] = float(measured["lr"])
    assert measured == {key: value for key, value in suggested.items() if key != "lm-weight"}


@pytest.mark.slow
def test_an_open_vocabulary_gets_a_word_ngram_unless_a_neural_lm_is_asked_for(tones, tmp_path):
    with (tmp_path / "list.csv").open("w", newline="") as file:
        texts = tones.transcripts.items()
        rows = ((tones.audio(n), f"{text} {n.translate(DIGITS)}", n[:2]) for n, text in texts)
        csv.writer(file).writerows([("audio", "text", "speaker"), *rows])
    run("new", recipe := tmp_path / "recipe")
    command = [recipe / "run.sh", "--data", "list.csv", "--nj", "1", "--epochs", "1"]
    subprocess.run(command, cwd=tmp_path, check=True)
    pack = recipe / "exp/asr/model"
    assert (pack / "word_ngram.arpa").exists() and not (pack / "lm").exists()
    subprocess.run([*command, "--stage", "3", "--use-wordlm", "true"], cwd=tmp_path, check=True)
    assert (pack / "word_lm").exists() and not (pack / "word_ngram.arpa").exists()


def test_nothing_is_overwritten(tmp_path, capsys):
    (tmp_path / "run.sh").write_text("mine")
    assert main(["new", str(tmp_path)]) == 1 and "'run.sh'" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_sources_that_it_would_overwrite_or_that_overlap_are_refused(tones, tmp_path):
    run("new", tmp_path)
    mine = shutil.copytree(tones.directory, tmp_path / "data" / "train")

    def refusal(*words):
        environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        command = [tmp_path / "run.sh", *words]
        done = subprocess.run(command, cwd=mine, env=environment, capture_output=True, text=True)
        assert done.returncode == 1
        return done.stderr

    assert "writes its own data/train" in refusal("--data", ".")
    both = "--data", tones.directory, "--test-data", tones.directory
    assert "train/wav.scp" in (said := refusal(*both)) and "(not written by the recipe)" in said
    assert "share speech" in refusal(*both, "--overwrite", "true")
    assert len([*mine.glob("*.wav")]) == len(tones.transcripts)


@pytest.mark.slow
def test_a_spreadsheet_untranscribed_speech_and_text_become_packed_models(tones, tmp_path):
    with (tmp_path / "my list.csv").open("w", newline="") as file:
        rows = ((tones.audio(n), f"{text}.", n[:2]) for n, text in tones.transcripts.items())
        csv.writer(file).writerows([("Audio", "Sentence", "Speaker"), *rows])
    (tmp_path / "more").mkdir()
    for name in list(tones.transcripts)[:6]:
        shutil.copy(tones.audio(name), tmp_path / "more")
    (tmp_path / "prose.txt").write_text("\n".join([*tones.transcripts.values(), "A, A, A, A, D!"]))
    run("new", tmp_path / "first place")
    recipe = (tmp_path / "first place").rename(tmp_path / "it's $moved")
    (recipe / "conf" / "lm.yaml").write_text("{layer: 1, unit: 7, epoch: 1}")
    # Twenty seconds of speech make a poor teacher, and this test is of the stages.
    method = (recipe / "utils/conf/pseudo_label.yaml").read_text()
    (recipe / "conf" / "pseudo_label.yaml").write_text(f"{method}collapse-ratio: 0\n")
    words = ["--data", "my list.csv", "--unlabeled", "more", "--text", "prose.txt", "--nj", "1"]
    words += ["--normalize", "lower,punctuation", "--epochs", "20"]
    path = [p for p in os.environ["PATH"].split(":") if Path(p) != Path(sys.executable).parent]
    environment = os.environ | {"PATH": ":".join(path)}
    subprocess.run([recipe / "run.sh", *words], cwd=tmp_path, env=environment, check=True)

    assert not [*recipe.glob("exp/asr_*/results/snapshot.*")]
    packs = {path.parent.name for path in recipe.glob("exp/*/model")}
    assert packs == {"asr", "asr_control", "asr_teacher"}
    assert '"unit": 7' in (recipe / "exp/asr/model/lm/model.json").read_text()
    assert '"punctuation"' in (recipe / "exp/asr/model/pack.json").read_text()
    read = (recipe / "data/local/lm_train_word/train.txt").read_text().splitlines()
    trained, tested = (
        [line.split(maxsplit=1)[1] for line in (recipe / f"data/{n}/text").read_text().splitlines()]
        for n in ("train", "test")
    )
    assert read[-1] == "a a a a d" and not {*read[len(trained) :]} & {*tested}


def test_a_suggestion_is_not_made_from_the_readable_audio_alone(tmp_path, capsys):
    (tmp_path / "text").write_text("one HELLO\n")
    (tmp_path / "wav.scp").write_text(f"one {tmp_path}/gone.wav\n")
    assert main(["suggest", str(tmp_path), str(tmp_path / "conf")]) == 1
    assert "gone.wav: cannot be read" in capsys.readouterr().err


@pytest.mark.slow
def test_a_language_and_text_without_nfc_reach_the_scores_and_the_pack(tones, tmp_path):
    spelling = str.maketrans({"A": "\uf900", "B": "I"})  # NFC would make that U+8C48
    with (tmp_path / "list.csv").open("w", newline="", encoding="utf-8") as file:
        texts = tones.transcripts.items()
        rows = ((tones.audio(n), text.translate(spelling), n[:2]) for n, text in texts)
        csv.writer(file).writerows([("audio", "text", "speaker"), *rows])
    run("new", recipe := tmp_path / "recipe")
    (recipe / "conf" / "lm.yaml").write_text("{layer: 1, unit: 7, epoch: 1}")
    words = ["--data", "list.csv", "--normalize", "no-nfc,lower", "--language", "tr"]
    words += ["--nj", "1", "--epochs", "1", "--speed-perturb", "0.9,1.0"]
    subprocess.run([recipe / "run.sh", *words], cwd=tmp_path, check=True)

    places = ["dump/*/*/data*.json", "exp/asr/decode_*/ref.txt", "exp/asr/model/**/model.json"]
    for place in places:
        contents = [path.read_text(encoding="utf-8") for path in recipe.glob(place)]
        assert contents and all("\u8c48" not in text for text in contents), place
        assert all(letter in "".join(contents) for letter in "\uf900ı"), place
    for place in ("exp/asr/decode_test*/normalization", "exp/asr/model/pack.json"):
        assert "no-nfc" in (text := next(recipe.glob(place)).read_text()) and "language=tr" in text
