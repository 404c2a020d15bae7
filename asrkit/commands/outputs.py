"""What an option that names an output stands for. A command lists those options in `OUTPUTS`."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from asrkit.config import Settings
from asrkit.formats.datadir import FEATURE_TABLES, FRAME_SHIFT, table_files
from asrkit.provenance import guard
from asrkit.provenance.guard import SetAside, Unforeseen, is_in_recipe
from asrkit.stored.normalization import NORMALIZATION
from asrkit.stored.scores import SCORE_FILE


@dataclass(frozen=True)
class Recorded:
    """An output that gets a record of what it was made from, if its command has a `step`."""

    path: Path


Output = guard.Output | Recorded
Outputs = dict[str, Callable[[Path, Settings], Iterable[Output]]]  # by the option's name
_WORD_SCORES = (
    *("hyp.txt", "ref.txt", "hyp.wrd.trn", "ref.wrd.trn"),
    *("result.wrd.txt", "result.char.txt", NORMALIZATION),
)
_TOKEN_SCORES = ("data.json", "hyp.trn", "ref.trn", "result.txt")
_BEST_MODELS = (
    *(f"{part}.{measure}.best" for part in ("model", "teacher") for measure in ("acc", "loss")),
    "rnnlm.model.best",
)


def one_file(path: Path, settings: Settings) -> list[Output]:
    return [Recorded(path)]


def only_added_to(path: Path, settings: Settings) -> list[Output]:
    """A folder of logs, or one in which the command replaces nothing without keeping it."""
    return []


def data_directory(directory: Path, settings: Settings) -> Iterator[Output]:
    """A data directory. Tables that the new one lacks are removed; those of features backed up."""
    yield Unforeseen(directory)
    yield from (Recorded(directory / name) for name in ("wav.scp", "text"))
    yield from (path for path in table_files(directory) if path.name not in FEATURE_TABLES)
    yield from (directory / name for name in (NORMALIZATION, FRAME_SHIFT))
    if is_in_recipe():  # whose stage 1 copies them in
        yield from (SetAside(directory / name) for name in FEATURE_TABLES)


def features(directory: Path, settings: Settings) -> Iterator[Output]:
    from asrkit.commands.sharding import ArkJobOptions  # slow to import, for the other commands

    jobs = settings.get(ArkJobOptions)
    if not jobs.job:
        yield from (Recorded(directory / "feats.scp"), directory / "utt2num_frames")
    for job in [jobs.job] if jobs.job else range(1, jobs.nj + 1):
        for name in (f"feats.{job}.ark", f"feats.{job}.scp", f"utt2num_frames.{job}"):
            yield directory / name


def word_scores(directory: Path, settings: Settings) -> list[Output]:
    return [*(directory / name for name in _WORD_SCORES), Recorded(directory / SCORE_FILE)]


def decode_directory(directory: Path, settings: Settings) -> list[Output]:
    return [*word_scores(directory, settings), *(directory / name for name in _TOKEN_SCORES)]


def training_directory(directory: Path, settings: Settings) -> Iterator[Output]:
    """A training run's folder. A fresh run moves an earlier one aside, and a resumed one adds."""
    from asrkit.report.plots import CURVES  # slow to import, for the other commands

    files = [directory / name for name in ("model.json", *_BEST_MODELS)]
    earlier = [*directory.glob("snapshot.*"), *directory.glob("*.best")]
    if earlier and not any(settings.as_given().get("resume", ())):
        yield from map(SetAside, earlier)
        yield from map(Unforeseen, files)
    else:
        yield from (*files, *(directory / name for name in CURVES))
