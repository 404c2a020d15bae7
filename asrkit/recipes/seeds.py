"""`--seeds`: the stages from training on, once for each seed, and one table of them all."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import CalledProcessError

from asrkit.errors import UserError, some
from asrkit.recipes import study_steps
from asrkit.recipes.recipe import DECODING, Recipe
from asrkit.recipes.study import Study

_TRAINING, _STUDYS_DATA, _ORACLE, _STUDYS_TABLE = 4, 6, 9, 10


def run_seeds(recipe: Recipe) -> None:
    numbers = dict.fromkeys(map(int, re.findall(r"\d+", recipe["seeds"])))
    seeds, study = {number: _with_seed(recipe, number) for number in numbers}, Study(recipe)
    stages = range(recipe.number("stage"), recipe.number("stop_stage") + 1)
    if study.has_data and _STUDYS_DATA in stages:
        recipe.run("study_stage_of_all_seeds", _STUDYS_DATA, "data")
    if "oracle" in study.runs and study.has_data and _ORACLE in stages:
        recipe.run("study_stage_of_all_seeds", _ORACLE, "revealed")
    # On one machine each has all its cores. Kept speech has a report that all would write.
    if recipe.ask("says_if_local") == "true" or recipe["keep"]:
        for number, seed in seeds.items():
            print(f"\n==== seed {number}")
            seed.run("run_one_seed")
    else:
        _side_by_side(seeds)
    if (_STUDYS_TABLE if study.has_data else DECODING) in stages:
        _compare(recipe, [*seeds.values()])


def _with_seed(recipe: Recipe, number: int) -> Recipe:
    own = recipe.changed(seed=str(number), seeds="", variant=f"{recipe['variant']}_seed{number}")
    own = own.changed(stage=str(max(recipe.number("stage"), _TRAINING)), shares_data="true")
    return own.changed(expdir=own.ask("renamed_experiment"))


def _side_by_side(seeds: dict[int, Recipe]) -> None:
    def has_failed(number: int) -> bool:
        log = Path(seeds[number]["expdir"], "run.log")
        log.parent.mkdir(parents=True, exist_ok=True)
        print(f"seed {number}: see {log}", flush=True)
        own = seeds[number].changed(score_original="false") if number != first else seeds[number]
        try:
            own.run("logged_in", log, "run_one_seed")
        except CalledProcessError:
            print(*log.read_text(errors="replace").splitlines()[-10:], sep="\n")
            return True
        return False

    first = next(iter(seeds))
    with ThreadPoolExecutor(len(seeds)) as waiters:
        outcomes = dict(zip(seeds, waiters.map(has_failed, seeds), strict=True))
    if failed := [str(number) for number, is_failed in outcomes.items() if is_failed]:
        raise UserError(f"seed {some(failed)} failed", cure="Mend it, and give --resume auto.")


def _compare(recipe: Recipe, seeds: list[Recipe]) -> None:
    study, sets = Study(seeds[0]), recipe["recog_set"].split()
    directories = [path for seed in seeds for path in study_steps.decoded_by(Study(seed))]
    options = ["--sets", " ".join(sets), "--csv", listing := f"{recipe['expdir']}_seeds.csv"]
    print()
    roles = study_steps.control_and_oracle(study) if study.has_data else []
    recipe.run("asrkit", "compare", *directories, *options, *roles)
    print(f"Each seed's figures are in {listing}")
