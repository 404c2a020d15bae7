"""A start at a later stage uses nothing that was made with other options, data or configs."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from asrkit.bin.main import main
from asrkit.commands.recipes.recipe_start import check_start
from asrkit.commands.steps import training_source
from asrkit.errors import UserError
from asrkit.provenance.ledger import Ledger, write_for_bytes
from asrkit.recipes.recipe import Recipe
from asrkit.recipes.stage_options import record_options
from asrkit.stored.made_from import Record, Source
from tests.helpers import ROOT, run

# The template's variables, as the shell hands them to Python.
HAND_OVER = """. utils/asr_stages.sh; . utils/own_data.sh
data= dev_data= test_data= text= normalize=
. ./edited.sh; . utils/parse_options.sh; note_what_was_asked
train_set=train train_dev=dev recog_set="dev test"
settle_variables; name_outputs
asrkit() { cat; }; in_python
"""


@pytest.fixture
def stages(tmp_path, monkeypatch):
    """Stands in for run.sh, in a recipe whose stages have left only their directories."""
    monkeypatch.chdir(tmp_path)
    for name in ("data/train", "data/train_tts", "dump/train_sp/deltafalse", "conf"):
        Path("recipe", name).mkdir(parents=True)
    for name in (
        "dump/train/deltafalse",
        "dump/unlabeled/deltafalse",
        "exp/train_rnnlm_pytorch_lm",
    ):
        Path("recipe", name).mkdir(parents=True)
    for name in ("a", "b"):
        Path(name).write_text(name)
    monkeypatch.chdir("recipe")
    Path("utils").symlink_to(ROOT / "utils")
    Path("conf/train.yaml").write_text("lr: 1")

    class Stages:
        def recipe(self, edited, flags):
            Path("edited.sh").write_text("".join(f"{k}={v}\n" for k, v in (edited or {}).items()))
            words = [str(word) for name, value in flags.items() for word in (f"--{name}", value)]
            return Recipe.read(subprocess.check_output(["bash", "-c", HAND_OVER, "run.sh", *words]))

        def finish(self, stage, edited=None, **flags):
            record_options(self.recipe(edited, flags), stage)

        def start(self, stage, edited=None, **flags):
            """What it is refused with, if anything."""
            try:
                check_start(self.recipe(edited, flags | {"stage": stage}))
            except UserError as error:
                return str(error)
            return ""

        def train(self, tag, config="conf/train.yaml"):
            description = Path(f"exp/train_pytorch_{tag}/results/model.json")
            description.parent.mkdir(parents=True, exist_ok=True)
            description.write_text(json.dumps([1, 1, {"seed": 1, "epochs": 9}]))
            read = Ledger().with_digests([Source("config", Path(config), "config", False)])
            write_for_bytes(description, Record("asr-train", 4, read, {}, tag))
            assert Ledger().digest(training_source("model", description.parent)) == tag

    return Stages()


@pytest.mark.parametrize(
    ("stage", "name", "then", "now", "others"),
    [
        (0, "data", "../a", "../b", {}),
        (0, "test_data", "", "../b", {}),
        (0, "normalize", "lower", "", {}),
        (0, "tier", "Ann", "Bob", {}),
        (0, "language", "", "tr", {"normalize": "lower"}),
        (1, "speed_perturb", "0.9 1.1", "0.8 1.2", {}),
        (1, "spoken_copies", "40", "5", {"new_words": "../a"}),
        (2, "nlsyms", "", "../a", {}),
        (3, "text", "../a", "../b", {}),
        (6, "unlabeled", "../a", "../b", {}),
        (6, "label_share", "0.5", "0.2", {"unlabeled": "../a"}),
    ],
)
def test_another_value_is_named_with_its_stage(stages, stage, name, then, now, others):
    stages.finish(stage, **others, **{name: then})
    said = stages.start(stage + 1, **others, **{name: now})
    assert f"--{name.replace('_', '-')} '{now}'" in said and f"./run.sh --stage {stage}" in said
    assert not stages.start(stage + 1, **others, **{name: then})
    assert not stages.start(stage + 1, **others)
    assert not stages.start(stage, **others, **{name: now})


def test_an_edited_default_counts_as_a_flag(stages):
    stages.finish(0)
    assert "without --normalize" in stages.start(1, edited={"normalize": "lower"})


def test_a_source_may_be_spelt_otherwise_moved_or_deleted(stages, tmp_path, monkeypatch):
    stages.finish(0, data="../a")
    assert not stages.start(4, data=tmp_path / "a", language="tr")
    (tmp_path / "deep").mkdir()
    monkeypatch.chdir(Path.cwd().rename(tmp_path / "deep/moved"))
    assert not stages.start(4, data=tmp_path / "a")
    (tmp_path / "a").rename(tmp_path / "c")
    assert not stages.start(4, data=tmp_path / "c") and not stages.start(4, data=tmp_path / "a")
    assert "stage 0" in stages.start(4, data=tmp_path / "b")


def test_edited_untranscribed_speech_is_named(stages):
    stages.finish(6, unlabeled="../a")
    Path("../a").write_text("more")
    assert "a has changed since stage 6" in stages.start(7, unlabeled="../a")


def test_an_edited_config_is_refused_unless_it_serves_another_tag(stages):
    stages.train("one")
    Path("conf/train.yaml").write_text("lr: 1 # a comment")
    assert not stages.start(5, tag="one")
    Path("conf/train.yaml").write_text("lr: 2")
    said = stages.start(5, tag="one")
    assert "conf/train.yaml has changed" in said and "./run.sh --stage 4" in said
    assert not stages.start(4, tag="one")
    stages.train("two")
    assert not stages.start(5, tag="one") and not stages.start(5, tag="two")


@pytest.mark.parametrize("flag", [{"train_config": "../b"}, {"seed": 2}, {"epochs": 3}])
def test_a_model_that_was_trained_otherwise_is_refused(stages, flag):
    Path("../b").write_text("lr: 2")
    stages.train("one")
    assert "./run.sh --stage 4" in stages.start(5, tag="one", **flag)
    assert not stages.start(7, tag="one", unlabeled="../a", **flag)  # a study's runs read them
    copy = shutil.copy("conf/train.yaml", "copy.yaml")
    assert not stages.start(5, tag="one", train_config=copy, seed=1, epochs=9)


def test_a_config_that_replaces_the_suggested_one_is_noticed(stages):
    (suggested := Path("data/suggested/train/train.yaml")).parent.mkdir(parents=True)
    suggested.write_text("epochs: 3")
    stages.train("one", suggested)
    suggested.write_text("epochs: 9")  # as when --epochs is left out
    assert not stages.start(5, edited={"train_config": suggested}, tag="one")
    assert "before there was conf/train.yaml" in stages.start(5, tag="one")


@pytest.mark.parametrize("given", ["recordings.jsonl", "supervisions.jsonl", "."])
def test_either_of_lhotses_files_counts(tones, tmp_path, monkeypatch, capsys, given):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ASRKIT_STAGE", "0")
    (folder := Path("lhotse")).mkdir()
    source = {"type": "file", "channels": [0], "source": str(tones.audio("s0-00"))}
    rows = {
        "recordings": {"id": "r", "sources": [source], "sampling_rate": 16000, "duration": 0.2},
        "supervisions": {"id": "u", "recording_id": "r", "start": 0, "duration": 0.2, "text": "A"},
    }
    for name, row in rows.items():
        (folder / f"{name}.jsonl").write_text(json.dumps(row))
    run("data", "import", folder / given, "data")
    run("dict", "data/text", "dict.txt")
    (folder / "supervisions.jsonl").write_text(json.dumps(rows["supervisions"] | {"text": "B"}))
    assert main(["dict", "data/text", "dict.txt"]) == 1
    assert "Start from stage 0" in capsys.readouterr().err


@pytest.mark.slow
def test_a_new_recipe_from_a_folder(tones, tmp_path):
    for name, text in tones.transcripts.items():
        (folder := tmp_path / "talks" / name[:2]).mkdir(parents=True, exist_ok=True)
        Path(shutil.copy(tones.audio(name), folder)).with_suffix(".txt").write_text(text)
    run("new", directory := tmp_path / "talks" / "recipe")
    (directory / "conf/train.yaml").write_text(
        "{model-module: transformer, adim: 8, aheads: 2, elayers: 1, eunits: 8, dunits: 8,"
        " batch-size: 8, num-save-attention: 0, num-save-ctc: 0}"
    )
    (tmp_path / "mine.conf").write_text("normalize=upper # not lower\n")

    def said_by(flags, status=1):
        done = subprocess.run(
            [directory / "run.sh", "--nj", "1", "--use-lm", "false", *flags.split()],
            cwd=tmp_path,
            env=os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stderr

    said_by("--data talks --normalize lower --stop-stage 0", status=0)
    assert "stage 0 ran with --data 'talks'" in said_by("--stage 1 --data talks/s0")
    assert "--normalize 'upper'" in said_by(f"--stage 1 --config {tmp_path}/mine.conf")
    said_by("--stage 1 --stop-stage 4 --epochs 1", status=0)
    assert "stage 4 ran with --epochs '1'" in said_by("--stage 5 --epochs 2")
    assert "stage 2 ran without --nlsyms" in said_by("--stage 5 --nlsyms mine.conf")
    (directory / "conf/train.yaml").write_text("{adim: 16}")
    assert "conf/train.yaml has changed" in said_by("--stage 5")
    (tmp_path / "talks/s0/s0-00.txt").write_text("B B")
    assert "talks has changed since data/all" in said_by("--stage 1")
