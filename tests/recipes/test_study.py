"""A study's runs differ only in their method."""

import json
import shutil

import pytest

from asrkit.commands.recipes.study_methods import (
    METHOD_PREFIXES,
    options_of_the_control,
    require_only_a_method,
)
from asrkit.errors import UserError
from asrkit.weights.files import load_weights
from tests.helpers import ROOT, assert_identical, read_log
from tests.helpers import run as command

WEAK_SEED = """
{model-module: conformer, mtlalpha: 1, adim: 16, aheads: 2, elayers: 1, eunits: 16,
 frontend-channels: 4, use-cnn-module: true, dropout-rate: 0.1, opt: adam, batch-size: 8, epochs: 2,
 objective: cr_ctc, cr-ctc-weight: 0.1, num-save-ctc: 0, threads: 1}
"""
PLACEBOS = {
    "pseudo_label": "{objective: pseudo_label, pseudo-label-weight: 0, unlabeled-batch-size: 5}",
    "mean_teacher": "{objective: mean_teacher, consistency-weight: 0}",
    "ict": "{objective: ict, consistency-weight: 0, unlabeled-batch-size: 9}",
    "cycle": "{cycle-weight: 0}",
}


@pytest.mark.slow
def test_each_method_at_weight_0_ties_with_the_control(recipe):
    directory, run = recipe("demo")
    listing = directory / "corpus" / "utterances.tsv"
    header, *rows = listing.read_text().splitlines(keepends=True)
    voices = ("adam", "ed", "zac", "f4")
    listing.write_text(header + "".join(row for row in rows if row.split("\t")[1] in voices))
    configs = PLACEBOS | {
        "train": WEAK_SEED,
        "tts": "{model-module: monotonic, epochs: 1, batch-size: 8}",
    }
    for name, text in configs.items():
        (directory / "conf" / f"{name}.yaml").write_text(text)
    (directory / "conf" / "decode.yaml").write_text("search: greedy")
    run("--stop-stage", 0)
    data = directory / "data"
    shutil.copytree(data / "train", data / "oracle")
    shutil.copytree(data / "train", data / "speech", ignore=shutil.ignore_patterns("text"))
    half = (data / "train" / "text").read_text().splitlines(keepends=True)[:18]
    (directory / "half.txt").write_text("".join(half))
    shutil.rmtree(data / "train")
    command("data", "subset", "--utt-list", directory / "half.txt", data / "oracle", data / "train")

    flags = ["--unlabeled", "data/speech", "--other-methods", "mean_teacher ict cycle", "--nj", 1]
    flags += ["--oracle", "data/oracle", "--tts-config", "conf/tts.yaml", "--use-lm", "false"]
    run("--stage", 1, "--stop-stage", 10, "--epochs", 3, "--tag", "t", *flags)

    def results(name):
        return directory / "exp" / f"train_pytorch_t_{name}" / "results"

    def hypotheses(name):
        return [path.read_text() for path in sorted(results(name).parent.glob("decode_*/hyp.txt"))]

    control = load_weights(results("control") / "teacher.val3.avg.best")
    for name in ("teacher", "mean_teacher", "ict", "cycle"):
        assert_identical(load_weights(results(name) / "teacher.val3.avg.best"), control)
        assert hypotheses(name) == hypotheses("control") != []
    for name in ("control", "teacher", "cycle", "oracle"):
        assert "cr_ctc" in json.loads((results(name) / "model.json").read_text())[2]["objective"]
    for name in ("mean_teacher", "ict", "oracle"):
        assert (
            json.loads((results(name) / "model.json").read_text())[2]["unlabeled_batch_size"] == 5
        )
    snapshots = [
        [r["iteration"] for r in read_log(results(name))] for name in ("control", "oracle")
    ]
    assert snapshots[0] == snapshots[1]


@pytest.mark.parametrize(
    "line", ["lr: 1", "ema-half-life: 5", "ema-post-decay: 0.9", "gradclip: 1", "dropout-rate: 0"]
)
def test_a_methods_config_cannot_set_what_the_runs_share(tmp_path, line):
    (config := tmp_path / "ict.yaml").write_text(f"objective: ict\n{line}")
    with pytest.raises(UserError, match=f"ict.yaml:2: .*'{line.split(':')[0]}'.*--continue-config"):
        require_only_a_method(config)


def test_a_methods_config_cannot_set_the_seeds_cr_ctc(tmp_path):
    (config := tmp_path / "mine.yaml").write_text("{objective: cr_ctc, cr-ctc-weight: 1}")
    require_only_a_method(config)
    with pytest.raises(UserError, match="'cr-ctc-weight' is no part of a method"):
        require_only_a_method(config, ["cr_ctc"])


def test_no_shared_option_is_taken_for_a_methods_by_its_name():
    assert not [n for n in options_of_the_control(["cr_ctc"]) if n.startswith(METHOD_PREFIXES)]


def test_the_recipes_own_methods_set_nothing_shared():
    names = ("pseudo_label", "mean_teacher", "ict", "cycle*")
    folders = ("utils/conf", "egs/*/*/conf")
    configs = [c for folder in folders for n in names for c in ROOT.glob(f"{folder}/{n}.yaml")]
    assert len(configs) >= 6
    for config in configs:
        require_only_a_method(config)
