"""The sources that stand for a model, a corpus and a config in an output's record."""

from pathlib import Path

from asrkit.commands.steps import config_sources as config_sources
from asrkit.commands.steps import model_sources as model_sources
from asrkit.commands.steps import training_source as training_source
from asrkit.config import Settings, sources, to_dict
from asrkit.provenance.ledger import Ledger, differences, how_to_remake, refuse, shown


def require_made_with(fbank_config: Path, features: Path, ledger: Ledger) -> None:
    """Refuse a recipe's config, if it is not the one that made its features."""
    from asrkit.features.fbank import FbankOptions  # slow to import, for the other commands

    if not (record := ledger.record_of(features)):
        return
    now = to_dict(Settings(sources.from_file(fbank_config)).get(FbankOptions))
    if found := differences(record.settings, now):
        cause = f"{shown(features)} was not made with {fbank_config}: {found}"
        refuse(cause, how_to_remake(features, record))
