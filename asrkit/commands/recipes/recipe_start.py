"""What a recipe checks before its first shared stage."""

import logging
import re
from pathlib import Path

from asrkit.commands.steps import table_sources, training_source
from asrkit.config import Settings, sources, to_dict
from asrkit.errors import UserError, import_extra
from asrkit.provenance.ledger import Ledger, differences, how_to_remake, refuse, refuse_stale, shown
from asrkit.provenance.relocation import follow_move
from asrkit.recipes.recipe import DECODING, Recipe
from asrkit.recipes.stage_options import require_same_options
from asrkit.recipes.stage_trainings import require_trained_as_asked
from asrkit.recipes.study import Study
from asrkit.stored.made_from import Record, Source, read_record, record_path, write_record

logger = logging.getLogger(__name__)
_FEATURES, _LISTINGS, _PACKING = 1, 2, 11
_PLACES = ("wav.scp", "segments", "reco2file_and_channel")
_PART_OF_DEV = re.compile(r"(?<![a-z])(dev|val|valid)(?![a-z])")  # as LibriSpeech's dev_clean


def check_start(recipe: Recipe) -> None:
    """Follow the recipe to where it now is, and check what the stages before its first made.

    Each command checks its own input too, but a test set is only read after hours of training.
    """
    if (study := Study(recipe)).has_data:
        study.require_possible()
    if "true" in (recipe["distil"], recipe.get("streaming")):  # the export comes last
        for module in ("onnx", "onnxruntime"):
            import_extra(module, "onnx")
    for own in filter(None, (recipe["word_ngram"], recipe["word_list"])):
        if recipe.number("stop_stage") >= DECODING and not Path(own).is_file():
            raise UserError("there is no such file to decode with", where=own)
    dumpdir = Path(recipe["dumpdir"])
    dumps = [] if dumpdir.is_absolute() else dumpdir.glob("*/*/")
    follow_move([*Path("fbank").glob("*/"), *dumps], [*Path("data").glob("*/")])
    ledger = Ledger()
    if _FEATURES <= recipe.number("stage") <= _PACKING:
        require_same_options(recipe, ledger)
        _require_fresh(recipe, ledger)
        require_trained_as_asked(recipe, ledger)
    _require_no_leaks(recipe, ledger)


def _require_fresh(recipe: Recipe, ledger: Ledger) -> None:
    stage, held_out = recipe.number("stage"), recipe["held_out_sets"].split()
    made = [Path("data", name, "text") for name in (recipe["recorded_set"], *held_out)]
    listings = [Path(recipe.ask("json_of", name)) for name in (recipe["train_set"], *held_out)]
    features = [listing.with_name("feats.scp").absolute() for listing in listings]
    if stage > _FEATURES:
        made += [*features, *listings]
        if recipe["keep"]:
            made += [Path("data/kept/text"), Path(recipe.ask("json_of", "kept"))]
    inputs = [Source("input", path) for path in made]
    if stage > _FEATURES and recipe.number("stop_stage") >= DECODING:
        inputs.append(training_source("model", Path(recipe["expdir"], "results")))
        if recipe.is_on("use_lm"):
            inputs.append(training_source("rnnlm", Path(recipe["lmexpdir"])))
    found = ledger.stale(inputs)
    refuse_stale([each for each in found if each.is_binding and each.record.stage in range(stage)])
    if stage > _FEATURES and (config := Path(recipe["fbank_config"])).is_file():
        sample = Path(recipe["fbank_sample"], "feats.scp").absolute()
        _require_made_with(config, sample if recipe.is_on("on_the_fly") else features[0], ledger)


def _require_no_leaks(recipe: Recipe, ledger: Ledger) -> None:
    """Refuse speech of dev or test in another set.

    After stage 2 the same tables are not checked again: each stage then notices changed audio.
    """
    sets = _sets_by_role(recipe)
    if sum(map(bool, sets.values())) < 2:
        return
    tables = [s for paths in sets.values() for path in paths for s in table_sources(path, *_PLACES)]
    sources = ledger.with_digests(tables)
    roles = {role: [*map(str, paths)] for role, paths in sets.items()}
    anchor = Path("exp", "no_leaks." + recipe["recorded_set"].replace("/", "_")).absolute()
    passed = read_record(anchor) if recipe.number("stage") > _LISTINGS else None
    digests = [source.digest for source in sources]
    if passed and passed.settings == roles and [s.digest for s in passed.sources] == digests:
        return
    from asrkit.commands.data.leaks import Sets, require_no_leaks  # slow to import

    record_path(anchor).unlink(missing_ok=True)
    require_no_leaks(Sets(**sets))
    logger.info("No speech is shared between the training, dev and test sets.")
    write_record(anchor, Record("recipe", None, sources, roles))


def _sets_by_role(recipe: Recipe) -> dict[str, tuple[Path, ...]]:
    """The data directories that exist. One that is missing is named by the stage that needs it."""
    extra = filter(None, (recipe[name] for name in ("unlabeled", "unpaired_speech", "oracle")))
    sets = {"train": [f"data/{recipe['recorded_set']}", *extra], "dev": [], "test": []}
    for name in recipe["held_out_sets"].split():
        if name not in (recipe["recorded_set"], recipe["train_set"]):  # which hides nothing
            is_dev = name == recipe["train_dev"] or _PART_OF_DEV.search(name)
            sets["dev" if is_dev else "test"].append(f"data/{name}")
    if recipe["keep"] and recipe.number("stage") > _FEATURES:  # or else it is made again
        sets["train"].append("data/kept")
        sets["test"] += map(str, sorted(Path("data/kept").glob("report*/")))
    return {
        role: tuple(Path(path) for path in paths if Path(path, "wav.scp").exists())
        for role, paths in sets.items()
    }


def _require_made_with(fbank_config: Path, features: Path, ledger: Ledger) -> None:
    """Refuse a recipe's config, if it is not the one that made its features."""
    from asrkit.features.fbank import FbankOptions  # slow to import, for the other commands

    if not (record := ledger.record_of(features)):
        return
    now = to_dict(Settings(sources.from_file(fbank_config)).get(FbankOptions))
    if found := differences(record.settings, now):
        cause = f"{shown(features)} was not made with {fbank_config}: {found}"
        refuse(cause, how_to_remake(features, record))
