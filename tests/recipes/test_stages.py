"""What the stages ask of each command, with the commands that take long replaced by an echo."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from asrkit.formats.tables import write_table
from asrkit.stored.scores import write_scores
from tests.helpers import ROOT

pytestmark = pytest.mark.slow
RUN_SH = """#!/usr/bin/env bash
called_from=$PWD
cd "$(dirname "$0")" || exit 1
. utils/asr_stages.sh
train_cmd=run.pl cuda_cmd=run.pl decode_cmd=run.pl
. utils/parse_options.sh
start_recipe "$@"
train_set=train train_dev=dev recog_set="dev test" experiment_name=asr
made_by() { :; }
asrkit() { if [ "$1" = recipe ]; then command asrkit "$@"; else echo "asrkit $*"; fi; }
average_checkpoints.py() { echo "average $*"; }
if in_stage 0 "data"; then read -r; fi
run_asr_stages
"""


@pytest.fixture
def recipe(tmp_path):
    (directory := tmp_path / "recipe" / "conf").mkdir(parents=True)
    (directory.parent / "utils").symlink_to(ROOT / "utils")
    (directory.parent / "run.sh").write_text(RUN_SH)
    return directory.parent


def start(recipe, *words):
    return subprocess.Popen(
        ["bash", recipe / "run.sh", *map(str, words)],
        cwd=recipe.parent,
        env=os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def said_by(recipe, *words, status=0):
    said = (process := start(recipe, *words)).communicate("\n")[0]
    assert process.returncode == status, said
    return said


@pytest.mark.parametrize(
    ("flags", "training", "decoding"),
    [
        ("", "run.pl --gpu 1", "run.pl --gpu 1 --nj 1"),
        ("--ngpu 0", "run.pl --gpu 0", "run.pl --nj 2"),
        ("--ngpu 4", "run.pl --gpu 4", "run.pl --gpu 1 --nj 4"),
        ("--decode-ngpu 0", "run.pl --gpu 1", "run.pl --nj 2"),
        ("--cuda-cmd slurm.pl", "slurm.pl --gpu 0", "run.pl --nj 2"),
    ],
)
def test_a_machines_gpu_is_used_without_asking(recipe, flags, training, decoding):
    with_a_gpu = "nvidia-smi() { :; }; asrkit() { echo 1; }"  # until the script defines its own
    script = RUN_SH.replace("start_recipe", f"{with_a_gpu}\nstart_recipe")
    (recipe / "run.sh").write_text(script)
    said = said_by(recipe, "--stage", 4, "--stop-stage", 5, *flags.split())
    assert f"launch --cmd {training} " in said and f"decode --cmd {decoding} " in said


def test_the_machine_is_asked_for_its_gpus(recipe):
    (recipe / "run.sh").write_text(
        RUN_SH.replace("start_recipe", "nvidia-smi() { :; }\nstart_recipe")
    )
    assert re.search(r"launch --cmd run.pl --gpu [01] ", said_by(recipe, "--stage", 4))


def test_no_shell_is_evaluated_and_none_is_sourced_that_a_command_wrote():
    scripts = [
        *ROOT.glob("utils/**/*.sh"),
        *ROOT.glob("egs/*/*/*.sh"),
        *ROOT.glob("egs/*/*/local/*.sh"),
    ]
    assert len(scripts) > 50
    for script in scripts:
        code = re.sub(r"(?m)(^|\s)#.*", "", script.read_text())
        assert not re.search(r"\beval\s", code), script
        for sourced in re.findall(r"(?m)(?:^|then|do|[;&|{])\s*(?:\.|source) +(.*)", code):
            assert re.search(r"\.sh\b|_options_word", sourced), (script, sourced)


def test_a_study_follows_the_functions_and_variables_of_run_sh(recipe):
    own = r"""mine=("a  b" '$(touch ran)' $'c\nd' ''); large=$(printf '%200000s' .)
train_recogniser() {
    printf '<%s>' "$1" "${mine[@]}" "${#large}" "$(printenv mine large expdir)"
    exit 7
}
run_asr_stages"""
    (recipe / "run.sh").write_text(RUN_SH.replace("\nrun_asr_stages", f"\n{own}"))
    said = said_by(recipe, "--unlabeled", "x", "--stage", 7, status=7)
    assert said.endswith("<exp/asr_control><a  b><$(touch ran)><c\nd><><200000><>")


@pytest.mark.parametrize(
    ("definition", "use", "value"),
    [
        ("MY_FLAGS='--lr 1'", "$MY_FLAGS", "--lr 1"),
        ("_private=1", "$_private", "1"),
        ("none=()", "${#none[@]}", "0"),
        ("sparse=([3]=a [7]=b)", "${sparse[7]}", "b"),
        ("declare -A rates=([dev]=1 [test]=2)", "${rates[test]} ${rates[dev]}", "2 1"),
    ],
)
def test_a_study_sees_variables_of_every_kind(recipe, definition, use, value):
    if subprocess.run(["bash", "-ec", definition], capture_output=True).returncode:
        pytest.skip("this bash has no such variables")
    own = f'{definition}\ntrain_recogniser() {{ echo "<{use}>"; }}\nrun_asr_stages'
    (recipe / "run.sh").write_text(RUN_SH.replace("\nrun_asr_stages", f"\n{own}"))
    said = said_by(recipe, "--unlabeled", "x", "--stage", 7, "--stop-stage", 7)
    assert said.endswith(f"\n<{value}>\n")


@pytest.mark.parametrize(
    ("of_the_seed", "continued", "shared"),
    [
        ("", "", ""),
        ("objective: cr_ctc", "", "cr_ctc,"),
        ("objective: [hybrid, cr_ctc, mine.py:Mine]", "", "cr_ctc,conf/mine.py:Mine,"),
        ("objective: cr_ctc", "objective: hybrid", ""),
    ],
)
def test_a_method_is_added_to_the_seeds_objective(recipe, of_the_seed, continued, shared):
    for name, text in {"train.yaml": of_the_seed, "more.yaml": continued, "mine.py": ""}.items():
        (recipe / "conf" / name).write_text(text)
    flags = "--unlabeled x --labeller y --other-methods ict --continue-config conf/more.yaml"
    said = said_by(recipe, *flags.split(), "--stage", 7, "--stop-stage", 8)
    runs = [line for line in said.splitlines() if "asr_train.py" in line]
    methods = [[shared + name] for name in ("pseudo_label", "ict", "fixed_labels")]
    assert [re.findall(r"--objective (\S+)", run) for run in runs] == [[], *methods]


@pytest.mark.parametrize(
    "flags", ["--unpaired-speech x --stage 9", "--unlabeled x --label-with-lm true --stage 8"]
)
def test_a_method_that_lacks_its_lm_names_the_stage_that_makes_it(recipe, flags):
    only_the_lm = 'made_by() { [[ $2 != *rnnlm* ]] || fail "needs stage $1"; }'
    (recipe / "run.sh").write_text(RUN_SH.replace("made_by() { :; }", only_the_lm))
    assert "needs stage 3" in said_by(recipe, *flags.split(), "--stop-stage", 9, status=1)


@pytest.mark.parametrize(
    ("flags", "configs"),
    [
        ("--units char", ["tts", "tts_letters"]),
        ("--units word", ["tts"]),
        ("--units char --tts-config conf/mine.yaml", ["mine"]),
    ],
)
def test_the_default_tts_suits_the_units_and_a_given_one_is_left_alone(recipe, flags, configs):
    (recipe / "conf" / "mine.yaml").write_text("")
    said = said_by(recipe, "--unpaired-text", "y", *flags.split(), "--stage", 8, "--stop-stage", 8)
    (training,) = (line for line in said.splitlines() if "tts_train.py" in line)
    assert re.findall(r"--config\d? \S*conf/(\w+)\.yaml", training) == configs


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--units phone", "--units takes char, word, bpe or unigram, not 'phone'"),
        ("--n-average few", "--n-average takes a whole number, not 'few'"),
        ("--unlabeled x --unpaired-text y", "start different studies"),
        ("--unlabeled x --other-methods absent", "there is no method 'absent'"),
        ("--unlabeled x --teacher-method none", "leaves nothing to run"),
        ("--unlabeled x --label-with-lm true --use-lm false", "needs --use-lm true"),
        ("--unpaired-text y --on-the-fly true", "needs dumped features"),
        ("--unpaired-text y --use-wordlm true", "need an LM over char units"),
    ],
)
def test_what_would_stop_a_later_stage_is_refused_before_the_first(recipe, flags, cause):
    said = said_by(recipe, "--stage", 1, *flags.split(), status=1)
    assert cause in said and "== stage" not in said


def test_a_second_run_of_a_stage_is_named(recipe):
    with start(recipe, "--stop-stage", 0) as first:
        assert "stage 0" in first.stdout.readline() + first.stdout.readline()
        assert "another run is in stage 0" in said_by(recipe, "--stop-stage", 0, status=1)
        said_by(recipe, "--stage", 4, "--stop-stage", 4)
        first.kill()
    said_by(recipe, "--stop-stage", 0)


@pytest.mark.parametrize("how", ["flag", "config", "beside the config"])
def test_a_users_model_is_named_to_all_that_load_it(recipe, how):
    folder = recipe / "conf" if how == "beside the config" else recipe.parent
    (folder / "mine.py").touch()
    (recipe / "conf/train.yaml").write_text("" if how == "flag" else "model-module: mine.py:Mine")
    said = said_by(recipe, "--stage", 4, *(["--model-module", "mine.py:Mine"] * (how == "flag")))
    named = [line for line in said.splitlines() if f"--model-module {folder}/mine.py:Mine" in line]
    assert [line.split()[1] for line in named] == ["launch", "decode", "decode", "pack", "it:"]


def test_espnets_name_for_a_model_of_ours_is_no_users_class(recipe):
    module = "espnet.nets.pytorch_backend.e2e_asr_transformer:E2E"
    (recipe / "conf/train.yaml").write_text(f"model-module: {module}")
    assert "--model-module" not in said_by(recipe, "--stage", 4)


def test_the_original_is_scored_on_the_last_set_however_the_sets_are_spaced(recipe):
    script = RUN_SH.replace('"dev test"', '"dev test "')  # as LibriSpeech's without a test part
    (recipe / "run.sh").write_text(f"{script}pretrained=whisper; compare_with_original\n")
    said = said_by(recipe, "--stage", 99)
    assert "compare exp/original/decode_test exp/asr/decode_test_" in said


def test_stage_11_packs_without_a_study_too(recipe):
    assert "asrkit pack exp/asr/model" in said_by(recipe, "--stage", 11)


def test_a_pretrained_model_of_another_kind_is_refused_before_any_stage(recipe):
    (recipe.parent / "bert").mkdir()
    (recipe.parent / "bert/config.json").write_text(json.dumps({"model_type": "bert"}))
    said = said_by(recipe, "--pretrained", "bert", status=1)
    assert "'bert' is not supported" in said and "== stage" not in said


@pytest.mark.parametrize(("epochs", "is_passed"), [(3, True), (300, False)])
def test_epochs_shortens_a_studys_runs_and_never_lengthens_them(recipe, epochs, is_passed):
    said = said_by(recipe, "--unlabeled", "x", "--stage", 7, "--stop-stage", 8, "--epochs", epochs)
    runs = [line for line in said.splitlines() if "asr_train.py" in line]
    assert [f"--epochs {epochs}" in line for line in runs] == [is_passed] * 2


def test_a_study_chooses_on_dev_and_leaves_no_needless_snapshots(recipe):
    errors = {"asr": (9, 1), "asr_control": (5, 8), "asr_teacher": (6, 0)}
    for name, on_sets in errors.items():
        model = "teacher.val3.avg.best" if "_" in name else "model.acc.best"
        (results := recipe / "exp" / name / "results").mkdir(parents=True)
        (results / "log").write_text(json.dumps([{"snapshot": "snapshot.ep.10"}, {}]))
        for file in (model, "snapshot.ep.9", "snapshot.ep.10"):
            (results / file).touch()
        for held_out, count in zip(("dev", "test"), on_sets, strict=True):
            decoded = results.with_name(f"decode_{held_out}_{model}_decode_lm")
            write_table(decoded / "ref.txt", {"one": "A B"})
            write_scores(decoded, {"errors": count}, {"errors": 0})
    study = ["--unlabeled", "x", "--n-average", 0]

    def snapshots():
        return [str(path.relative_to(recipe)) for path in recipe.glob("exp/*/results/snapshot.*")]

    said_by(recipe, *study, "--stage", 11, "--study-keeps-snapshots", "true")
    assert len(snapshots()) == 6
    assert "Ship exp/asr_control/model" in said_by(recipe, *study, "--stage", 11)
    assert snapshots() == ["exp/asr/results/snapshot.ep.10"]
    again = said_by(recipe, *study, "--stage", 7, "--resume", "auto")
    assert "asr_train.py" not in again and "\naverage" not in again and "asrkit decode" in again
    shutil.rmtree(recipe / "exp/asr_teacher")
    assert (
        said_by(recipe, *study, "--stage", 7, "--stop-stage", 8, "--resume", "auto").count(
            "asr_train.py"
        )
        == 1
    )


def test_the_cycle_compares_just_what_it_has_decoded(recipe):
    unpaired = ["--unpaired-speech", "x", "--unpaired-text", "y", "--modes", "text both"]
    commands = [
        line.split()
        for line in said_by(recipe, *unpaired, "--stage", 7, "--stop-stage", 10).splitlines()
    ]
    decoded = {words[words.index("--") - 1]: words for words in commands if "decode" in words[:2]}
    compared = [word for word in commands[-1] if "/decode_" in word]
    assert len(compared) == 4 * 3 and compared[2:] == [*decoded]  # stage 5 made the seed's two
    for directory, words in decoded.items():
        lm = words[words.index("--rnnlm") + 1]
        assert directory.endswith("_extra") == lm.endswith("_extra/rnnlm.model.best")
    assert "--modes takes text," in said_by(recipe, *unpaired[2:], "--stage", 7, status=1)


def test_a_word_ngram_is_estimated_in_stage_3_and_names_the_decode_directory(recipe):
    said = said_by(recipe, "--stage", 3, "--use-lm", "false", "--word-ngram-order", 3)
    folder = "exp/word_ngram_train"
    assert f"asrkit tokenize --units word data/train/text {folder}/train.txt" in said
    assert f"asrkit ngram --order 3 {folder}/train.txt {folder}/3gram.arpa.gz" in said
    using = [line for line in said.splitlines() if f"--word-ngram={folder}/3gram.arpa.gz" in line]
    assert [line.split()[1] for line in using] == ["decode", "decode", "pack"]
    assert "decode_test_model.val10.avg.best_decode_word3gram " in said


def test_a_users_own_word_ngram_is_used_instead(recipe):
    own = "--word-ngram", "big.arpa.gz", "--word-list", "lexicon.txt"
    assert "big.arpa.gz: there is no such file" in said_by(recipe, "--stage", 3, *own, status=1)
    for name in ("big.arpa.gz", "lexicon.txt"):
        (recipe.parent / name).touch()
    said = said_by(recipe, "--stage", 3, "--word-ngram-order", 3, *own)
    assert "asrkit ngram" not in said and "_decode_lm_big_lexicon " in said
    assert f"--word-ngram={recipe.parent}/big.arpa.gz --word-list={recipe.parent}/lexicon" in said
