"""Reading the one or more data.json files of --train-json as one training set."""

from collections.abc import Callable, Sequence
from pathlib import Path

from asrkit.errors import some
from asrkit.formats.data_json import read_utterance_table, require_labels
from asrkit.formats.utterances import UtteranceTable
from asrkit.formats.vocabulary import Vocabulary
from asrkit.provenance.ledger import Ledger, refuse

SEVERAL_SETS = "Give it again for each further set: an epoch takes all of their utterances."


def read_training_sets(
    paths: Sequence[Path], check: Callable[[UtteranceTable, Path], None]
) -> UtteranceTable:
    """Read and join the files, each once. `check` sees each on its own, so that it can name it."""
    paths = [*{path.resolve(): path for path in paths}.values()]
    tables = [read_utterance_table(path) for path in paths]
    for table, path in zip(tables, paths, strict=True):
        check(table, path)
    if len(paths) == 1:
        return tables[0]
    _require_same_features(paths)
    return UtteranceTable.concatenate(tables)


def read_transcribed_sets(paths: Sequence[Path], vocabulary: Vocabulary) -> UtteranceTable:
    return read_training_sets(paths, lambda table, path: require_labels(table, vocabulary, path))


def _require_same_features(paths: Sequence[Path]) -> None:
    """Refuse sets whose records show different features: a model has one front end."""
    ledger = Ledger()
    first: dict[str, tuple[object, Path]] = {}
    for path in paths:
        settings = ledger.settings_of(path)
        for name, value in settings.items():
            first.setdefault(name, (value, path))
        if differing := [name for name, value in settings.items() if value != first[name][0]]:
            cause = f"{first[differing[0]][1]} and {path} were made with another {some(differing)}"
            refuse(cause, "Make all training sets with one conf/fbank.conf and one cmvn.ark.")
