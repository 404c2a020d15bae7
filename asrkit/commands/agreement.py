"""The sources that stand for a model, a corpus and a config in an output's record."""

from collections.abc import Iterable
from itertools import permutations
from pathlib import Path

from asrkit.config import Settings, sources, to_dict
from asrkit.config.settings import ConfigFiles
from asrkit.provenance.differences import differences
from asrkit.provenance.file_digests import of_words
from asrkit.provenance.ledger import Ledger, how_to_remake, refuse, shown
from asrkit.stored.made_from import Source
from asrkit.stored.model_json import FILE_NAME


def training_source(role: str, directory: Path) -> Source:
    """The run that is in a directory. It stays the same one when it is resumed."""
    return Source(f"training of {role}", directory / FILE_NAME, "training")


def model_sources(role: str, weights: Path) -> list[Source]:
    return [Source(role, weights, "weights"), training_source(role, weights.parent)]


def imported_sources(source: Path) -> list[Source]:
    """For anything but a data directory. Lhotse's recordings and supervisions are read together."""
    if source.is_dir():
        return [Source("source", source, "corpus")]
    kinds = permutations(("recordings", "supervisions"))
    partners = {source.with_name(source.name.replace(old, new)) for old, new in kinds} - {source}
    beside = (Source("partner", p, "file" if p.exists() else "table") for p in sorted(partners))
    return [Source("source", source), *beside]


def digest_of_all(read: Iterable[Source]) -> str:
    return of_words(source.digest for source in read)


def config_sources(settings: Settings, binding: bool = True) -> list[Source]:
    paths = vars(settings.get(ConfigFiles))
    return [Source(name, path, "config", binding) for name, path in paths.items() if path]


def require_made_with(fbank_config: Path, features: Path, ledger: Ledger) -> None:
    """Refuse a recipe's config, if it is not the one that made its features."""
    from asrkit.features.fbank import FbankOptions  # slow to import, for the other commands

    if not (record := ledger.record_of(features)):
        return
    now = to_dict(Settings(sources.from_file(fbank_config)).get(FbankOptions))
    if found := differences(record.settings, now):
        cause = f"{shown(features)} was not made with {fbank_config}: {found}"
        refuse(cause, how_to_remake(features, record))


DecodingFiles = ConfigFiles  # TEMPORARY
