"""Options of asr-train on run.sh's command line, and several seeds."""

import csv
from pathlib import Path

import pytest

from asrkit.commands.inference.decode_dir import write_word_scores
from asrkit.text.normalize import Normalization
from tests.helpers import run
from tests.recipes.test_stages import recipe, said_by  # noqa: F401


def trainings(said):
    """The words of each, by its experiment."""
    lines = [line.split() for line in said.splitlines() if "asr_train.py" in line]
    return {Path(words[words.index("--outdir") + 1]).parent.name: words for words in lines}


def test_an_option_reaches_training_and_names_the_experiment(recipe):  # noqa: F811
    said = said_by(recipe, "--stage", 4, "--stop-stage", 4, "--lr", "1e-3", "--grad-noise", "true")
    assert trainings(said)["asr_lr1e-3_grad-noisetrue"][-2:] == ["--lr=1e-3", "--grad-noise=true"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--stop-stge 0", "--stop-stage"),
        ("--accum-grad many", "must be a whole number"),
        ("--valid-json test.json", "chooses --valid-json itself"),
    ],
)
def test_a_mistake_stops_it_before_any_stage(recipe, words, cause):  # noqa: F811
    said = said_by(recipe, *words.split(), status=1)
    assert cause in said and "== stage" not in said


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["run.pl", "slurm.pl"])
def test_each_seed_has_a_whole_study_and_only_a_method_gets_its_own_option(recipe, launcher):  # noqa: F811
    words = "--stage 4 --stop-stage 10 --seeds 3,5 --unlabeled x --teacher-method ict --tag t"
    said = said_by(
        recipe, *words.split(), "--cuda-cmd", launcher, "--consistency-weight", 7, "--lr", 2
    )
    table = next(line for line in said.splitlines()[::-1] if line.startswith("asrkit compare"))
    assert table.count("decode_test") == 6 and "--control=exp/asr_seed3_control" in table
    assert said.count("asrkit dump") == 1
    said += "".join(log.read_text() for log in recipe.glob("exp/*/run.log"))
    found = trainings(said)
    assert {*found} == {f"asr_seed{n}{run}" for n in (3, 5) for run in ("", "_control", "_teacher")}
    for name, own in found.items():
        assert own[own.index("--seed") + 1] == name[8] and "--lr=2" in own
        assert ("--consistency-weight=7" in own) == name.endswith("teacher")


def write_experiment(folder, wrong):
    """Forty utterances of one word, of which these are wrong."""
    (decoded := folder / "decode_test_model.acc.best").mkdir(parents=True)
    (folder / "results").mkdir()
    references = {f"s-{n}": "a" for n in range(40)}
    hypotheses = references | {f"s-{n}": "b" for n in wrong}
    write_word_scores(
        references, hypotheses, dict.fromkeys(references, "s"), Normalization(), decoded
    )
    return folder


def test_seeds_are_one_row_and_one_lucky_seed_proves_nothing(tmp_path, capsys):
    errors = {"control": (20, 20, 20), "=steady": (8, 10, 12), "lucky": (0, 24, 24)}
    folders = [
        write_experiment(tmp_path / f"{name}_seed{seed}", range(count))
        for name, counts in errors.items()
        for seed, count in enumerate(counts, 1)
    ]
    capsys.readouterr()
    run("compare", *folders, "--csv", tmp_path / "all.csv")
    lines = capsys.readouterr().out.splitlines()[2:]
    control, steady, lucky = ([cell.strip() for cell in line.split("|")[1:]] for line in lines)
    assert control[:3] == ["control", "3", "50.00 ± 0.00"]
    assert steady[:4] == ["=steady", "3", "25.00 ± 5.00", "-50.0%"]
    assert lucky[3] == "-20.0%" and float(lucky[5]) > 0.2 > 0.01 > float(steady[5].lstrip("< "))
    with (tmp_path / "all.csv").open() as file:
        assert [*csv.reader(file)][5] == ["'=steady", "2", "test", "25.0000", "25.0000"]
    run("report", *folders, "--out", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "25.00 ± 5.00" in page and f">{lucky[5]}<" in page and "data:text/csv" in page
