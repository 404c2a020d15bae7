"""The steps of a study, which utils/study_stages.sh runs as stages 6 to 11.

A run is the seed's recipe with a few variables changed, so it is trained, decoded and packed by the
shell functions of stages 4 to 6.
"""

from collections.abc import Callable
from pathlib import Path

from asrkit.formats.decode_dirs import leading_errors
from asrkit.formats.training_log import read_log
from asrkit.recipes import cycle
from asrkit.recipes.recipe import Recipe
from asrkit.recipes.stage_options import record_options
from asrkit.recipes.study import Study


def prepare_data(study: Study) -> None:
    seed = study.seed
    if study.speech:
        _dump(seed, study.speech, study.speech_set)
    if "labelled" in study.methods:
        seed.run("label", seed["labeller"], study.speech, "data/labelled", *_like_transcripts(seed))
        _dump(seed, "data/labelled", "labelled")
    if seed["unpaired_text"]:
        cycle.prepare_text(seed)
    record_options(seed, 6)


def train_methods(study: Study) -> None:
    seed, latest = study.seed, None
    for run in study.methods:
        if run == "labelled":
            options, latest = _other_speech(study, run), run
        elif run in study.students:
            labels = label(study, _averaged(study, latest) if latest else seed, run)
            _dump(seed, f"data/{labels}", labels)
            options, latest = _other_speech(study, labels), run
        elif study.is_cycle(run):
            if seed["unlabeled"]:  # otherwise the TTS has a stage of its own
                cycle.train_tts(study)
            options = ["--config3", study.config_of(run), *cycle.training_options(study, run)]
        else:
            options = ["--config3", study.config_of(run), *_other_speech(study, "unlabeled")]
            if study.labels_with_lm(run):
                options += ["--pseudo-label-lm", study.language_model()]
        _train(study, run, *options, *_method_of(study, run))


def _method_of(study: Study, run: str) -> list[str]:
    objective = study.objective_of(run)
    return ["--objective", objective, *study.flags_for(objective)]


def label(study: Study, model: Recipe, purpose: str) -> str:
    """Label the untranscribed speech with one of the study's models, and return the set's name."""
    name = f"labels_{Path(study.directory(purpose)).name}"
    model.run("made_by", 5, _weights(model))
    model.run("label_with_own_model", study.speech, f"data/{name}", *_like_transcripts(model))
    return name


def _like_transcripts(recipe: Recipe) -> list[str]:
    """The flags that give labels the transcripts' conventions, and leave out what was corrected."""
    corrected = ["--apart-from=data/corrections"] if recipe.get("corrections") else []
    return [f"--normalize-like=data/{recipe['original_set']}", *corrected]


def reveal(study: Study) -> None:
    seed = study.seed
    others = "--utt-list", f"data/{seed['original_set']}/text", "--exclude", "true"
    seed.run("asrkit", "data", "subset", *others, seed["oracle"], "data/revealed")
    _dump(seed, "data/revealed", "oracle")


def train_oracle(study: Study) -> None:
    """Train with the true transcripts in place of labels, for just as many updates."""
    seed, log = study.seed, Path(study.directory("control"), "results", "log")
    seed.run("made_by", 7, log)
    if not seed.get("shares_data"):
        reveal(study)
    updates = _latest("iteration", log)
    options = [*_other_speech(study, "oracle"), *_method_of(study, "oracle")]
    options += ["--config3", seed["oracle_config"], "--max-updates", updates, "--epochs", updates]
    _train(study, "oracle", *options)


def compare(study: Study) -> None:
    """Decode every run, and print one table of them and the seed."""
    seed = study.seed
    seed.run("made_by", 5, *_decode_dirs(seed))
    if seed["keep"]:
        seed.run("decode_kept_speech")
    further = _decode_further(seed)
    directories = [*_decode_dirs(seed), *further.values()]
    for run in study.runs:
        model = _averaged(study, run)
        model.run("decode_sets")
        if seed["keep"]:
            model.run("decode_kept_speech")
        directories += [*_decode_dirs(model), *_decode_further(model).values()]
    sets = seed["recog_set"].split()
    columns = " ".join([*sets, *(f"{sets[-1]}+{name}" for name in further)])
    options = ["--sets", columns, "--tested", sets[-1], *control_and_oracle(study)]
    print()
    seed.run("asrkit", "compare", *directories, *options)
    if seed["keep"]:
        models = seed, *(_model(study, run) for run in study.runs)
        kept = [line for model in models for line in model.ask("kept_decode_dirs").splitlines()]
        print()
        seed.run("asrkit", "results", *kept)
    elif seed["pretrained"]:
        seed.run("say_what_was_kept")


def control_and_oracle(study: Study) -> list[str]:
    """The flags of `asrkit compare` that name them."""
    return [f"--{run}={study.directory(run)}" for run in ("control", "oracle") if run in study.runs]


def decoded_by(study: Study) -> list[Path]:
    """Return the decode directories of the seed model, and of any runs."""
    runs = [_model(study, run) for run in study.runs] if study.has_data else []
    return [path for model in (study.seed, *runs) for path in _decode_dirs(model)]


def pack(study: Study) -> None:
    """Pack all but the oracle, and name the model to ship."""
    seed, models = study.seed, [_model(study, run) for run in ("control", *study.methods)]
    seed.run("pack", 5)
    for model in models:
        model.run("pack", 10)
    if not seed.is_on("study_keeps_snapshots"):
        _clear_snapshots(study)
    if best := best_model(study):
        print(f"Ship {best['expdir']}/model, which makes the fewest errors on the dev set.")
        best.run("say_how_to_transcribe")
    else:
        dev = seed["train_dev"]
        print(f"Add {dev} to recog_set to be told which model to ship: a test set must not choose.")


def best_model(study: Study) -> Recipe | None:
    """Choose among the seed and all runs but the oracle, if a dev set was decoded."""
    seed, models = study.seed, [_model(study, run) for run in ("control", *study.methods)]
    dev, sets = seed["train_dev"], seed["recog_set"].split()
    if not (devs := [dev] if dev in sets else [name for name in sets if name.startswith("dev")]):
        return None
    on_dev = [model.changed(recog_set=" ".join(devs)) for model in (seed, *models)]
    seed.run("made_by", 10, *(path for model in on_dev for path in _decode_dirs(model)))
    return min(on_dev, key=lambda model: sum(map(leading_errors, _decode_dirs(model))))


STEPS: dict[str, Callable[[Study], None]] = {
    "data": prepare_data,
    "control": lambda study: _train(study, "control"),
    "tts": cycle.train_tts,
    "methods": train_methods,
    "revealed": reveal,
    "oracle": train_oracle,
    "compare": compare,
    "pack": pack,
}


def _dump(seed: Recipe, data_dir: str, name: str) -> None:
    """Make a set's data.json, with the statistics and the tokens of the transcribed set."""
    seed.run("made_by", 0, f"{data_dir}/wav.scp")
    seed.run("made_by", 2, seed["dict"])
    if seed["input_kind"] != "sound":
        seed.run("fbank_of", data_dir, name)
        seed.run("dump_features", name)
    seed.run("make_json", data_dir, name)


def _other_speech(study: Study, name: str) -> list[str]:
    """The flags that add a batch of this set to every update."""
    study.seed.run("made_by", 6, listing := study.seed.ask("json_of", name))
    limits = {unit: study.batch_limit(unit) for unit in ("size", "bins", "frames_in")}
    flags = (f"--unlabeled-batch-{unit.replace('_', '-')}={n}" for unit, n in limits.items())
    return ["--unlabeled-json", listing, *flags]


def _train(study: Study, run: str, *options: str) -> None:
    seed, resume = study.seed, cycle.only_auto(study.seed["resume"])
    seed.run("made_by", 5, init := _weights(seed))
    if resume and _is_cleared(_model(study, run)):
        print(f"{study.directory(run)} is complete. Without --resume it is trained again.")
        return
    shared = ["--config2", seed["continue_config"], "--init", init, "--resume", resume]
    shared += ["--n-average", seed["study_n_average"]]
    shared += ["--epochs", study.epochs] if study.epochs else []
    seed.run("train_recogniser", study.directory(run), *shared, *options)


def _teachers_mean(study: Study, run: str) -> Recipe:
    return study.seed.changed(
        expdir=study.directory(run),
        recog_model="",
        recog_part="teacher",
        n_average=study.seed["study_n_average"],
        use_valbest_average="true",
    )


def _model(study: Study, run: str) -> Recipe:
    """The recipe that decodes and packs a run: the mean of its best teachers."""
    name = _teachers_mean(study, run).ask("averaged_model_name")
    return study.seed.changed(expdir=study.directory(run), recog_model=name)


def _averaged(study: Study, run: str) -> Recipe:
    """Return `_model`, once its weights are there."""
    if _is_cleared(model := _model(study, run)):
        return model
    mean = _teachers_mean(study, run)
    stage = {"control": 7, "oracle": 9}.get(run, 8 if study.seed["unlabeled"] else 9)
    results = _results(mean)
    needed = results / "teacher.acc.best", *(_snapshots(mean) or [results / "snapshot.*"])
    mean.run("made_by", stage, *needed)
    mean.run("average_model")
    return model


def _decode_further(model: Recipe) -> dict[str, Path]:
    """Decode the last set in each further way that the table has a column for. Return where."""
    tested, ways = model.changed(recog_set=model["recog_set"].split()[-1]), {}
    if model["unpaired_text"]:
        ways["text"] = cycle.with_extra_lm(tested)
    if model.is_on("study_scores_last"):  # what someone with no transcripts for dev must take
        ways["last"] = tested.changed(recog_model="", n_average="1", use_valbest_average="false")
        if _snapshots(model):
            ways["last"].run("average_model")
    for way in ways.values():
        way.run("decode_sets")
    return {name: _decode_dirs(way)[0] for name, way in ways.items()}


def _clear_snapshots(study: Study) -> None:
    """With an optimiser's state and a teacher, each is four times the size of the model.

    The seed keeps those that stage 5 reads, or else its last, to be resumed from.
    """
    seed, models = study.seed, [_model(study, run) for run in study.runs]
    needless = [path for model in models if _weights(model).exists() for path in _snapshots(model)]
    if seed.number("n_average") == 0 and not seed["recog_model"]:
        last = _latest("snapshot", _results(seed) / "log")
        needless += [path for path in _snapshots(seed) if path.name != last]
    for path in needless:
        path.unlink()
    print(
        "Removed the snapshots that are not needed now.",
        "--study-keeps-snapshots true would keep them.",
    )


def _is_cleared(model: Recipe) -> bool:
    """Whether stage 11 has removed a run's snapshots, and left their mean."""
    return not _snapshots(model) and _weights(model).exists()


def _results(model: Recipe) -> Path:
    return Path(model["expdir"], "results")


def _weights(model: Recipe) -> Path:
    return _results(model) / model.ask("decoded_model_name")


def _snapshots(model: Recipe) -> list[Path]:
    return sorted(_results(model).glob("snapshot.*"))


def _decode_dirs(model: Recipe) -> list[Path]:
    return [Path(model.ask("decode_dir_of", name)) for name in model["recog_set"].split()]


def _latest(key: str, log: Path) -> str:
    return next((str(entry[key]) for entry in reversed(read_log(log)) if key in entry), "")
