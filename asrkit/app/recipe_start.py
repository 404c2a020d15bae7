"""What a recipe checks before its first shared stage."""

from pathlib import Path

from asrkit.app.agreement import require_made_with, training_source
from asrkit.errors import UserError
from asrkit.provenance.ledger import Ledger, refuse_stale
from asrkit.provenance.relocation import follow_move
from asrkit.recipes.layout import Layout
from asrkit.stored.made_from import Source

_FEATURES, _DECODING, _PACKING = 1, 5, 11


def take_up(layout: Layout, stage: int, stop_stage: int) -> None:
    """Follow the recipe to where it now is, and check what the stages before `stage` made.

    Each command checks its own input too, but a test set is only read after hours of training.
    """
    for own in filter(None, (layout.variables.word_ngram, layout.variables.word_list)):
        if stop_stage >= _DECODING and not Path(own).is_file():
            raise UserError("there is no such file to decode with", where=own)
    dumpdir = Path(layout.variables.dumpdir)
    dumps = [] if dumpdir.is_absolute() else dumpdir.glob("*/*/")
    follow_move([*Path("fbank").glob("*/"), *dumps], [*Path("data").glob("*/")])
    if not _FEATURES < stage <= _PACKING:
        return
    sets, ledger = [layout.train_set, *layout.held_out_sets.split()], Ledger()
    features = [Path(layout.dump_of(name), "feats.scp").absolute() for name in sets]
    listings = [Path(layout.json_of(name)) for name in sets]
    inputs = [Source("input", path) for path in (*features, *listings)]
    if stop_stage >= _DECODING:
        inputs.append(training_source("model", Path(layout.expdir, "results")))
        if layout.variables.use_lm:
            inputs.append(training_source("rnnlm", Path(layout.lmexpdir)))
    found = ledger.stale(inputs)
    refuse_stale([each for each in found if each.is_binding and each.record.stage in range(stage)])
    if (config := Path(layout.variables.fbank_config)).is_file():
        require_made_with(config, features[0], ledger)
