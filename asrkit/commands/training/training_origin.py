"""What a training run is made from, which must not change under it when it is resumed."""

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from asrkit.commands.steps import config_sources, model_sources
from asrkit.config import Settings
from asrkit.errors import some
from asrkit.files import read_json
from asrkit.formats.vocabulary import Vocabulary
from asrkit.provenance.digests import differ
from asrkit.provenance.ledger import UNRECORDED, Ledger, current_stage, refuse
from asrkit.stored.made_from import Record, Source
from asrkit.stored.model_json import FILE_NAME

_STARTING_WEIGHTS = ("init", "enc_init", "dec_init")
_WEIGHTS = (*_STARTING_WEIGHTS, "tts_model", "reward_model", "cycle_lm", "pseudo_label_lm")
_DATA = ("dict", "lexicon", "cmvn", "_label", "_text")
_MEANINGS = {
    "dict": "the dictionary",
    "cmvn": "the CMVN statistics",
    "fbank_conf": "the filterbank options",
    "train_json": "the training data or its features",
    "valid_json": "the validation data or its features",
    "train_label": "the training text",
    "valid_label": "the validation text",
}


def origin_of(
    command: str, settings: Settings, classes: Sequence[type], snapshot: Path | None
) -> Record:
    """Check the run's inputs, and return the record for its model.json."""
    ledger = Ledger()
    sources = [*_named_files(settings, classes), *config_sources(settings, binding=False)]
    ledger.require_fresh(sources)
    given = {source.role: source for source in ledger.with_digests(sources)}
    features = ledger.settings_of(given["train_json"].path) if "train_json" in given else {}
    record = Record(command, current_stage(), [*given.values()], features, uuid.uuid4().hex)
    if not snapshot:
        return record
    if not (earlier := ledger.record_of(snapshot.with_name(FILE_NAME))):
        if "dict" in given and _has_other_tokens(snapshot.with_name(FILE_NAME), given["dict"].path):
            _refuse_to_resume(snapshot, [given["dict"]])
        return replace(record, digest=UNRECORDED)
    # Outside a recipe, the weights that it began with may well have been trained further.
    free = (*_STARTING_WEIGHTS, "pretrained_model") if current_stage() is None else ()
    changed = [
        given[then.role]
        for then in earlier.sources
        if then.binding and then.kind != "training" and then.role in given.keys() - free
        if differ(then.digest, given[then.role].digest)
    ]
    if changed:
        _refuse_to_resume(snapshot, changed)
    return replace(record, digest=earlier.digest)


def _named_files(settings: Settings, classes: Sequence[type]) -> Iterator[Source]:
    """Find the inputs by their options' names, so that those of a user's objective count too."""
    options = {name: value for kind in classes for name, value in vars(settings.get(kind)).items()}
    if (pretrained := options.get("pretrained_model")) and Path(pretrained).is_dir():
        yield Source("pretrained_model", Path(pretrained), "model")
    if isinstance(listings := options.get("train_json"), tuple):
        for number, path in enumerate(filter(Path.is_file, listings), 1):
            yield Source("train_json" + f"_{number}" * (number > 1), path, "data.json")
    for name, path in options.items():
        if not (isinstance(path, Path) and path.is_file()):
            continue
        if name in _WEIGHTS:
            yield from model_sources(name, path)
        elif name.endswith("_json"):
            yield Source(name, path, "data.json")
        elif name.endswith("_scp"):
            yield Source(name, path, "scp")
        elif name.endswith("_conf"):
            yield Source(name, path, "config", binding=name == "fbank_conf")
        else:
            yield Source(name, path, binding=name.endswith(_DATA))


def _has_other_tokens(description: Path, dictionary: Path) -> bool:
    """Whether a run had another dictionary, which is all that can be told without its record."""
    content = read_json(description) if description.is_file() else {}
    match content[-1] if isinstance(content, list) and content else content:
        case {"char_list": list(tokens)}:
            return tokens != list(Vocabulary.read(dictionary).tokens)
        case {"char_list_dict": dict(ids)}:
            return sorted(ids, key=ids.__getitem__) != list(Vocabulary.read(dictionary).tokens)
    return False


def _refuse_to_resume(snapshot: Path, changed: Sequence[Source]) -> None:
    in_order = sorted(changed, key=lambda source: source.role != "dict")
    listed = some(
        f"{_MEANINGS.get(source.role, '--' + source.role.replace('_', '-'))} ({source.path})"
        for source in in_order
    )
    cure = "Put them back, or leave out --resume to train afresh."
    refuse(f"{snapshot} cannot be resumed, since these have changed: {listed}", cure)
