"""Whether a model is given the features that it was trained on, and packed as it was scored."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from itertools import permutations
from pathlib import Path
from typing import Any

from asrkit.config import Settings, option, sources, to_dict
from asrkit.config.settings import ConfigFiles
from asrkit.errors import some
from asrkit.provenance.digests import differ
from asrkit.provenance.file_digests import of_words
from asrkit.provenance.ledger import Ledger, current_stage, how_to_remake, refuse, shown
from asrkit.stored.made_from import Source
from asrkit.stored.model_json import FILE_NAME
from asrkit.stored.pack import COPIED_LMS

_NAMES_OF_DIGESTS = {"cmvn": "the CMVN statistics", "bpemodel": "the sentencepiece model"}
_SCORED_FILES = ("model", "rnnlm", "word_rnnlm", "hot_words", *COPIED_LMS)
_WITHOUT_EFFECT_ON_SCORES = ("batchsize", "nbest")


def training_source(role: str, directory: Path) -> Source:
    """The run that is in a directory. It stays the same one when it is resumed."""
    return Source(f"training of {role}", directory / FILE_NAME, "training")


def model_sources(role: str, weights: Path) -> list[Source]:
    return [Source(role, weights, "weights"), training_source(role, weights.parent)]


def finished_model_sources(model: str | Path) -> list[Source]:
    """One on the hub has no folder here."""
    return [Source("model", Path(model), "model")] if Path(model).is_dir() else []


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


@dataclass(frozen=True)
class DecodingFiles:
    """The options of asr-recog that name files, which can be read without importing torch."""

    model: Path | None = option(None)
    model_conf: Path | None = option(None)
    rnnlm: Path | None = option(None)
    word_rnnlm: Path | None = option(None)
    ngram_model: Path | None = option(None)
    word_ngram: Path | None = option(None)
    word_list: Path | None = option(None)
    hot_words: Path | None = option(None)
    preprocess_conf: Path | None = option(None)

    def sources(self) -> list[Source]:
        found = [
            Source(role, path)
            for role in (*COPIED_LMS, "hot_words", "preprocess_conf", "model_conf")
            if (path := getattr(self, role))
        ]
        for role in ("rnnlm", "word_rnnlm"):
            if weights := getattr(self, role):
                found += model_sources(role, weights)
        if self.model:
            log = Source("log", self.model.parent / "log", binding=False)
            found += [*model_sources("model", self.model), log]
        return found

    def search(self, settings: Settings) -> dict[str, list[str]]:
        own = {field.name for field in fields(self)}
        return {name: words for name, words in settings.as_given().items() if name not in own}

    def trained_with(self, ledger: Ledger) -> dict[str, Any]:
        description = self.model_conf or (self.model and self.model.parent / FILE_NAME)
        record = ledger.record_of(description) if description else None
        return dict(record.settings) if record else {}


def require_same_features(files: DecodingFiles, data_json: Path, ledger: Ledger) -> None:
    given = ledger.settings_of(data_json)
    given.pop("bpemodel", None)  # the references' tokens are checked one by one
    if differences := _differences(files.trained_with(ledger), given):
        cause = f"{data_json} does not have the features that {files.model} was trained on"
        refuse(
            f"{cause}: {differences}", _train_again(files, ledger, "Make the features as they were")
        )


def require_trained_with(files: DecodingFiles, given: dict[str, object], ledger: Ledger) -> None:
    if differences := _differences(files.trained_with(ledger), given):
        cause = f"the pack would not have what {files.model} was trained with: {differences}"
        refuse(cause, _train_again(files, ledger, "Give the files as they were"))


def require_scored_with(scores: Path, settings: Settings, ledger: Ledger) -> None:
    from asrkit.search.options import DecodeOptions  # which imports torch

    packed = {source.role: source for source in settings.get(DecodingFiles).sources()}
    if not (record := ledger.record_of(scores)):
        trainings = [source for source in packed.values() if source.kind == "training"]
        if current_stage() is not None and any(ledger.record_of(each.path) for each in trainings):
            cause = f"{scores} is from before the last training"
            refuse(cause, "Decode again: ./run.sh --stage 5")
        return
    scored = {source.role: source for source in record.sources}
    # In a recipe, more training since then means that stage 5 would choose other weights.
    for role in (*_SCORED_FILES, *(["log"] if current_stage() is not None else [])):
        then, now = scored.get(role), packed.get(role)
        if bool(then) != bool(now) or (then and now and differ(then.digest, ledger.digest(now))):
            cause = f"{scores} was scored with another --{role.replace('_', '-')} than the pack's"
            went_on = f"training has gone on since {scores} was made"
            refuse(went_on if role == "log" else cause, how_to_remake(scores, record))
    searches = Settings.from_stored(record.settings, scores), settings
    then_search, search = (to_dict(each.get(DecodeOptions)) for each in searches)
    for name in _WITHOUT_EFFECT_ON_SCORES:
        search.pop(name, None)
    if differences := _differences(then_search, search):
        cause = f"{scores} was scored with another search than the pack's: {differences}"
        refuse(cause, how_to_remake(scores, record))


def require_made_with(fbank_config: Path, features: Path, ledger: Ledger) -> None:
    """For a recipe that is now given another config than the one that made its features."""
    record = ledger.record_of(features)
    if record and (differences := _differences(record.settings, filterbank_settings(fbank_config))):
        cause = f"{shown(features)} was not made with {fbank_config}: {differences}"
        refuse(cause, how_to_remake(features, record))


def filterbank_settings(config: Path | None) -> dict[str, Any]:
    from asrkit.features.fbank import FbankOptions

    return to_dict(Settings(sources.from_file(config) if config else ()).get(FbankOptions))


def _differences(then: Mapping[str, Any], now: Mapping[str, Any]) -> str:
    return some(
        f"{_NAMES_OF_DIGESTS[name]} differ{'' if name == 'cmvn' else 's'}"
        if name in _NAMES_OF_DIGESTS
        else f"{name.replace('_', '-')} is {value} and was {then[name]}"
        for name, value in now.items()
        if value != "" and then.get(name, value) != value
    )


def _train_again(files: DecodingFiles, ledger: Ledger, otherwise: str) -> str:
    record = ledger.record_of(files.model.parent / FILE_NAME) if files.model else None
    stage = f" (./run.sh --stage {record.stage})" if record and record.stage is not None else ""
    return f"{otherwise}, or train again{stage}."
