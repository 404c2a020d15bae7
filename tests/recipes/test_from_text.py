"""Recipes that learn from text, by synthetic speech, and the studies that build on them."""

import csv
import json
import subprocess

import pytest
import yaml

from asrkit.formats.tables import read_table
from tests.helpers import TINY_VOCODER, run
from tests.sound import tone_program

pytestmark = pytest.mark.slow
VOICES = ",".join(f"program:v{number}" for number in range(10))


@pytest.fixture
def new(tones, tmp_path):
    """A recipe that speaks in tones, and beside it the recordings that hold no D, as list.csv."""
    run("new", recipe := tmp_path / "recipe")
    (tmp_path / "speak.yaml").write_text(
        yaml.safe_dump({"program": tone_program(tmp_path), "max-speed-change": 0.03})
    )
    with (tmp_path / "list.csv").open("w", newline="") as file:
        rows = (
            (tones.audio(n), text, n) for n, text in tones.transcripts.items() if "D" not in text
        )
        csv.writer(file).writerows([("audio", "text", "speaker"), *rows])

    def start(*flags):
        common = "--speak-config", "speak.yaml", "--voices", VOICES, "--nj", 1, "--units", "word"
        argv = [*map(str, (recipe / "run.sh", *common, *flags))]
        done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return recipe, start


def test_commands_alone_make_a_recogniser_of_real_sound(new, tones, tmp_path, capsys):
    recipe, start = new
    (tmp_path / "commands.txt").write_text("a\nb c\nd a\nc b d\n")
    said = start(
        "--commands", "commands.txt", "--normalize", "upper", "--spoken-copies", 5, "--epochs", 12
    )
    assert "scores are of synthetic speech" in said and not (recipe / "data/train_tts").exists()
    train, test = ({*read_table(recipe / "data" / name / "spk2utt")} for name in ("train", "test"))
    assert test and not train & test
    name = next(name for name, text in tones.transcripts.items() if text == "A")
    capsys.readouterr()
    run("transcribe", "--model", recipe / "exp/asr/model", tones.audio(name))
    assert capsys.readouterr().out.split()[-2:] == [str(tones.audio(name)), "A"]


def test_a_new_word_joins_the_training_set_and_the_dictionary_alone(new, tmp_path):
    recipe, start = new
    (tmp_path / "words.txt").write_text("D\n")
    flags = "--data", "list.csv", "--new-words", "words.txt", "--spoken-copies", 6
    start(*flags, "--spoken-transcripts", 1, "--stop-stage", 2)
    real = read_table(recipe / "data/train/text")
    listed = json.loads((recipe / "dump/train_tts/deltafalse/data_word.json").read_text())["utts"]
    assert real.keys() < listed.keys() and len(listed) == 2 * len(real) + 6
    assert "D" in read_table(recipe / "data/lang_word/train_tts_units.txt")
    assert not any("program" in name for name in read_table(recipe / "data/dev/text"))
    start(*flags, "--speed-perturb", "0.9 1.1", "--epochs", 1, "--stage", 1, "--stop-stage", 4)
    assert "in no recorded utterance: 1" in (recipe / "exp/asr/train.log").read_text()


def test_a_teacher_and_the_cycle_go_on_from_synthetic_speech(new, tones, tmp_path):
    recipe, start = new
    (tmp_path / "commands.txt").write_text("A\nB C\nD A\nC B D\n")
    (tmp_path / "lexicon.txt").write_text("A a\nB b\nC c\nD d\n")
    (tmp_path / "tts.yaml").write_text(
        "{model-module: monotonic, states-per-token: 1, reduction-factor: 1,\n"
        "batch-size: 16, epochs: 2}"
    )
    (tmp_path / "continue.yaml").write_text("{max-updates: 3, ema-half-life: 2}")
    flags = "--commands", "commands.txt", "--spoken-copies", 2, "--epochs", 3, "--n-average", 1
    flags += "--unlabeled", tones.directory, "--other-methods", "cycle", "--study-n-average", 1
    flags += "--tts-config", "tts.yaml", "--reward-config", "tts.yaml", "--reward-states", "seed"
    flags += "--reward-lexicon", "lexicon.txt", "--continue-config", "continue.yaml"
    said = start(*flags, "--study-scores-last", "true")
    assert "test+last WER %" in said and "| asr_cycle " in said and "| asr_teacher " in said
    reward = json.loads((recipe / "exp/asr_reward/results/model.json").read_text())[2]
    assert reward["requires"] == ["observes", "pronunciations"]
    assert "ranks the better" in (recipe / "exp/asr_cycle/train.log").read_text()


def test_a_tts_recipe_trains_a_vocoder_and_scores_it(recipe, tmp_path):
    listener, run_asr = recipe("demo")
    listing = listener / "corpus" / "utterances.tsv"
    header, *rows = listing.read_text().splitlines(keepends=True)
    listing.write_text(
        header + "".join(r for r in rows if r.split("\t")[1] in ("adam", "zac", "f4"))
    )
    run_asr("--epochs", 3, "--nj", 1, "--stop-stage", 5)
    directory, run_tts = recipe("demo", "tts1")
    (tmp_path / "tts.yaml").write_text("{model-module: monotonic, batch-size: 9, epochs: 1}")
    (tmp_path / "tiny.yaml").write_text(yaml.safe_dump(TINY_VOCODER | {"epochs": 1}))
    run_tts("--tts-config", "tts.yaml", "--vocoder-config", "tiny.yaml", "--nj", 1)
    heard = read_table(directory / "exp/train_pytorch_tts_tiny/rebuilt_test/recognised/hyp.txt")
    assert heard.keys() == read_table(directory / "data/test/text").keys()
    assert "--vocoder" in (directory / "exp/train_pytorch_tts/outputs_test/decode.log").read_text()
