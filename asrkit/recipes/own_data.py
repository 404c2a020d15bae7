"""Stage 0 of the recipe that `asrkit new` writes: from a user's sources to train, dev and test."""

from collections.abc import Sequence
from pathlib import Path
from subprocess import CalledProcessError

from asrkit.errors import UserError
from asrkit.recipes.recipe import Recipe
from asrkit.stored.normalization import read_normalization
from asrkit.text.languages import code_of

# Variables of run.sh that decide what `asrkit data import` makes, which has flags of their names.
IMPORT_OPTIONS = (
    *("audio_column", "text_column", "speaker_column", "id_column", "channel_column"),
    *("channel", "audio_track", "tier", "annotations", "skip_bad"),
)
SPLITS = {"all": "split", "dev": "dev_split", "test": "test_split"}  # each set's variable
_SOURCES = ("data", "dev_data", "test_data", "unlabeled", "keep", "corrections")
_OWN_SETS = (
    *("all", "train", "dev", "test", "unlabeled", "corrections"),
    *("labelled", "revealed", "train_tts"),
)
_KEPT_SETS = ("kept", "kept_all")
_MIN_SPOKEN_SENTENCES = 25


def import_and_split(recipe: Recipe) -> None:
    if not (recipe["data"] or recipe["commands"]):
        cure = "Or give --commands FILE. See --help."
        raise UserError("say where your recordings are, with --data SOURCE", cure=cure)
    written = (*_OWN_SETS, *(_KEPT_SETS if recipe["keep"] else ()))
    for source in filter(None, (recipe[name] for name in _SOURCES)):
        _require_not_overwritten(recipe, source, written)
    if recipe["data"]:
        import_set(recipe, recipe["data"], "all")
    else:
        _speak_commands(recipe)
    is_transcribed = Path("data/all/text").exists()
    if recipe["test_data"]:
        import_set(recipe if is_transcribed else _for_labels(recipe), recipe["test_data"], "test")
    if recipe["dev_data"]:
        import_set(recipe, recipe["dev_data"], "dev", "--apart-from", *_given_sets(recipe, "test"))
    if is_transcribed:
        _split(recipe, "data/all")
    else:
        _label_and_split(recipe)
    if recipe["corrections"]:
        _add_corrections(recipe)


def import_set(recipe: Recipe, source: str, name: str, *options: str) -> None:
    """Import a source as data/NAME. The unlabeled set leaves out the speech of dev and test."""
    shared = (*IMPORT_OPTIONS, "normalize", "language", "allow_commands")
    flags = [f"--{variable.replace('_', '-')}={recipe[variable]}" for variable in shared]
    if name in SPLITS:
        flags.append(f"--split={recipe[SPLITS[name]]}")
    if name == "unlabeled":
        flags += ["--apart-from", *_held_out()]
    found = recipe.ask("from_caller", source)
    recipe.run("asrkit", "data", "import", found, f"data/{name}", *flags, *options)


def import_kept(recipe: Recipe) -> None:
    """Import --keep as data/kept_all, without the speech of any other set. Any recipe may."""
    _require_not_overwritten(recipe, recipe["keep"], _KEPT_SETS)
    source = Path(recipe.ask("from_caller", recipe["keep"]))
    shared = [
        "allow_commands",
        *(["skip_bad"] if (source / "wav.scp").exists() else IMPORT_OPTIONS),
    ]
    flags = [f"--{name.replace('_', '-')}={recipe[name]}" for name in shared if recipe.get(name)]
    others = [f"data/{name}" for name in (recipe["recorded_set"], *recipe["held_out_sets"].split())]
    others += filter(None, (recipe["unlabeled"], recipe["oracle"]))
    flags += ["--empty=keep", "--language-column=auto", "--apart-from", *dict.fromkeys(others)]
    try:
        recipe.run("asrkit", "data", "import", source, "data/kept_all", *flags)
    except CalledProcessError:
        cure = "If it needs other flags than --data, give the result of `asrkit data import`."
        raise UserError(f"--keep '{recipe['keep']}' cannot be used", cure=cure) from None


def _add_corrections(recipe: Recipe) -> None:
    """Add them to training alone, in place of any earlier text, so that rounds can be compared."""
    flags = [f"--{v.replace('_', '-')}={recipe[v]}" for v in ("skip_bad", "allow_commands")]
    flags += [
        "--normalize",
        ",".join(read_normalization(Path("data/train"))),
        "--apart-from",
        *_held_out(),
    ]
    source = recipe.ask("from_caller", recipe["corrections"])
    recipe.run("asrkit", "data", "import", source, "data/corrections", *flags)
    earlier = "data/corrections/others"
    recipe.run("asrkit", "data", "subset", "data/train", earlier, "--apart-from=data/corrections")
    recipe.run("add_to_transcripts", "data/corrections", "corrected-", earlier, "data/train")


def _held_out() -> list[str]:
    return [path for path in ("data/dev", "data/test") if Path(path, "wav.scp").exists()]


def _require_not_overwritten(recipe: Recipe, source: str, sets: Sequence[str]) -> None:
    found = Path(recipe.ask("from_caller", source))
    for own in (Path("data", name) for name in sets):
        if found.exists() and own.exists() and found.samefile(own):
            cure = f"Move '{source}' elsewhere, and name it there."
            raise UserError(f"the recipe writes its own {own}", cure=cure)


def _speak_commands(recipe: Recipe) -> None:
    """Stand in for recordings. Whole voices are then held out, as speakers would be."""
    copies = recipe.number("spoken_copies")
    amount = "--copies", copies, "--min-utterances", _MIN_SPOKEN_SENTENCES * copies
    commands = recipe.ask("from_caller", recipe["commands"])
    recipe.run("speak", commands, "data/all", f"--normalize={recipe['normalize']}", *amount)


def _for_labels(recipe: Recipe) -> Recipe:
    """Labels keep their capitals, punctuation and digits, so the scores must not count those."""
    is_english = code_of(recipe["language"] or "en") == "en"
    steps = "numbers,punctuation" if is_english else "punctuation"
    return recipe.changed(normalize=recipe["normalize"] or steps)


def _label_and_split(recipe: Recipe) -> None:
    """No test set is made of labels: it would only show how well they were copied."""
    if not recipe["pretrained"]:
        cure = "Give a model to adapt, such as --pretrained openai/whisper-base"
        raise UserError(f"'{recipe['data']}' has no transcripts", cure=cure)
    model = recipe.ask("as_called", recipe["labeller"] or recipe["pretrained"])
    recipe.run("label", model, "data/all", "data/labelled", f"--normalize={recipe['normalize']}")
    _split(recipe, "data/labelled", "--test=0")
    if not recipe["test_data"]:
        Path("data/test/wav.scp").unlink(missing_ok=True)


def _split(recipe: Recipe, directory: str, *options: str) -> None:
    """Divide it into the sets that no flag gives, without the speech of those that one does."""
    flags = [f"--{name}=0" for name in ("dev", "test") if recipe[f"{name}_data"]]
    flags += ["--by", recipe["split_by"], "--apart-from", *_given_sets(recipe, "dev", "test")]
    recipe.run("asrkit", "data", "split", directory, "data", *flags, *options)


def _given_sets(recipe: Recipe, *names: str) -> list[str]:
    return [f"data/{name}" for name in names if recipe[f"{name}_data"]]
