"""What a recipe checks before its first shared stage."""

from pathlib import Path

from asrkit.commands.agreement import require_made_with, training_source
from asrkit.commands.recipes.stage_options import (
    Asked,
    data_directories,
    later_products,
    require_same_options,
)
from asrkit.commands.recipes.stage_trainings import require_trained_as_asked
from asrkit.errors import UserError
from asrkit.provenance.ledger import Ledger, refuse_stale
from asrkit.provenance.relocation import follow_move
from asrkit.recipes.layout import Layout
from asrkit.stored.made_from import Source

_FEATURES, _DECODING, _PACKING = 1, 5, 11


def take_up(layout: Layout, asked: Asked, stage: int, stop_stage: int) -> None:
    """Follow the recipe to where it now is, and check what the stages before `stage` made.

    Each command checks its own input too, but a test set is only read after hours of training.
    """
    for own in filter(None, (layout.variables.word_ngram, layout.variables.word_list)):
        if stop_stage >= _DECODING and not Path(own).is_file():
            raise UserError("there is no such file to decode with", where=own)
    dumpdir = Path(layout.variables.dumpdir)
    dumps = [] if dumpdir.is_absolute() else dumpdir.glob("*/*/")
    follow_move([*Path("fbank").glob("*/"), *dumps], [*Path("data").glob("*/")])
    if not _FEATURES <= stage <= _PACKING:
        return
    ledger, first = Ledger(), data_directories(layout.recorded_set, asked)
    products = [first, *later_products(layout, with_lms=stop_stage >= _DECODING)]
    require_same_options((each for each in products if each.stage < stage), asked, ledger)
    _require_fresh(layout, stage, stop_stage, ledger)
    require_trained_as_asked(layout, asked, stage, stop_stage, ledger)


def _require_fresh(layout: Layout, stage: int, stop_stage: int, ledger: Ledger) -> None:
    sets = [layout.train_set, *layout.held_out_sets.split()]
    features = [Path(layout.dump_of(name), "feats.scp").absolute() for name in sets]
    listings = [Path(layout.json_of(name)) for name in sets]
    texts = [Path("data", name, "text") for name in (layout.recorded_set, *sets[1:])]
    made = texts if stage == _FEATURES else (*texts, *features, *listings)
    inputs = [Source("input", path) for path in made]
    if stage > _FEATURES and stop_stage >= _DECODING:
        inputs.append(training_source("model", Path(layout.expdir, "results")))
        if layout.variables.use_lm:
            inputs.append(training_source("rnnlm", Path(layout.lmexpdir)))
    found = ledger.stale(inputs)
    refuse_stale([each for each in found if each.is_binding and each.record.stage in range(stage)])
    if stage > _FEATURES and (config := Path(layout.variables.fbank_config)).is_file():
        sample = Path("fbank", f"{layout.original_set}_sample", "feats.scp").absolute()
        require_made_with(config, sample if layout.variables.on_the_fly else features[0], ledger)
