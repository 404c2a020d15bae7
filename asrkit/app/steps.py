"""What each command reads and makes, so that all of them are checked and recorded in one way."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace as Options
from typing import Any

from asrkit.app import agreement
from asrkit.app.agreement import DecodingFiles, finished_model_sources, model_sources
from asrkit.app.guarding import inputs_of, outputs_of
from asrkit.app.inputs import Inputs
from asrkit.app.outputs import Outputs
from asrkit.config import Settings, to_dict
from asrkit.files import claiming, guarded_by, is_stream
from asrkit.launch.submit import SOURCES_DIGEST
from asrkit.provenance.guard import OVERWRITE, UNGUARDED, Guard
from asrkit.provenance.ledger import Ledger, current_stage, is_set, record_output
from asrkit.stored.made_from import Source
from asrkit.stored.scores import SCORE_FILE

_WITHIN_STEP = "ASRKIT_WITHIN_STEP"  # tells a command's jobs that it has checked for them
_AUDIO_TABLES = ("segments", "reco2file_and_channel")
_LABELS = ("text", "utt2spk")


@dataclass(frozen=True)
class Step:
    outputs: Sequence[Path]
    sources: Sequence[Source]
    settings: Mapping[str, Any] = field(default_factory=dict)


@contextmanager
def tracked(
    command: str, settings: Settings, classes: Sequence[type], outputs: Outputs, inputs: Inputs
) -> Iterator[None]:
    """Guard a command's outputs, refuse stale input and a second run, and record what it made.

    The training commands check their input and keep their record in training_origin.py.
    """
    values = {k: v for kind in classes for k, v in vars(settings.get(kind)).items()}
    options, ledger = Options(**values), Ledger()
    is_job = bool(values.get("job") or os.environ.get(_WITHIN_STEP))
    describe = None if is_job else _STEPS.get(command)
    step = describe(options, settings, ledger) if describe else Step([], [])
    files = [output for output in step.outputs if not is_stream(output)]
    guard = Guard(
        command,
        outputs=[] if is_set(UNGUARDED) else outputs_of(values, settings, outputs),
        inputs=[] if is_job else inputs_of(values, settings, outputs, inputs),
        recorded=files,
        overwrite=is_job or options.overwrite or is_set(OVERWRITE),
    )
    with guarded_by(guard), ExitStack() as claims:
        for output in files:
            claims.enter_context(claiming(output))
        if not is_job:
            guard.require_room()
        ledger.require_fresh(step.sources)
        sources = ledger.with_digests(step.sources)
        if describe:
            for_jobs = {_WITHIN_STEP: command, SOURCES_DIGEST: agreement.digest_of_all(sources)}
            for name, value in for_jobs.items():
                os.environ[name] = value
                claims.callback(os.environ.pop, name)
        yield
        for output in filter(Path.is_file, files):
            record_output(output, command, sources, step.settings)
        guard.finish()


def _given(options: Options, *names: str) -> list[Source]:
    return [Source(name, path) for name in names if (path := getattr(options, name))]


def _tables(directory: Path, *names: str) -> list[Source]:
    return [Source(name, directory / name, "table") for name in names]


def _audio(directory: Path) -> list[Source]:
    return [Source("wav.scp", directory / "wav.scp", "scp"), *_tables(directory, *_AUDIO_TABLES)]


def _units(options: Options) -> list[Source]:
    return _given(options, "nlsyms", "bpemodel")


def _data_import(options: Options, settings: Settings, ledger: Ledger) -> Step:
    """Outside a recipe, a data directory is where things begin: it is its user's to keep right."""
    source, directory = options.source, options.data_dir
    if current_stage() is None or source.resolve() == directory.resolve():
        return Step([], [])
    read = (
        [*_audio(source), *_tables(source, *_LABELS)]
        if (source / "wav.scp").exists()
        else agreement.imported_sources(source)
    )
    return Step([directory / "wav.scp", directory / "text"], read)


def _data_split(options: Options, settings: Settings, ledger: Ledger) -> Step:
    if current_stage() is None:
        return Step([], [])
    sets = ["train", *(name for name in ("dev", "test") if getattr(options, name) != 0)]
    outputs = [options.out_root / name / table for name in sets for table in ("wav.scp", "text")]
    return Step(outputs, [*_audio(options.data_dir), *_tables(options.data_dir, *_LABELS)])


def _label(options: Options, settings: Settings, ledger: Ledger) -> Step:
    outputs = [options.out_dir / "wav.scp", options.out_dir / "text"]
    return Step(outputs, [*_audio(options.data_dir), *finished_model_sources(options.model)])


def _speak(options: Options, settings: Settings, ledger: Ledger) -> Step:
    outputs = [options.out_dir / "wav.scp", options.out_dir / "text"]
    return Step(outputs, _given(options, "text", "carriers", "respellings"))


def _evaluate(options: Options, settings: Settings, ledger: Ledger) -> Step:
    data = [*_audio(options.data_dir), *_tables(options.data_dir, *_LABELS)]
    return Step([options.decode_dir / SCORE_FILE], [*data, *finished_model_sources(options.model)])


def _fbank(options: Options, settings: Settings, ledger: Ledger) -> Step:
    from asrkit.features.fbank import FbankOptions

    copied = _tables(options.data_dir, *_LABELS) if options.speeds != (1,) else []
    sources = [*_audio(options.data_dir), *copied, *agreement.config_sources(settings)]
    return Step([options.out_dir / "feats.scp"], sources, to_dict(settings.get(FbankOptions)))


def _cmvn(options: Options, settings: Settings, ledger: Ledger) -> Step:
    return Step([options.cmvn_ark], [Source("feats_scp", options.feats_scp, "scp")])


def _dump(options: Options, settings: Settings, ledger: Ledger) -> Step:
    statistics = Source("cmvn", options.cmvn_ark)
    normalised = {"cmvn": ledger.digest(statistics), "do_delta": options.do_delta}
    return Step(
        [options.out_dir / "feats.scp"],
        [Source("feats_scp", options.feats_scp, "scp"), statistics],
        ledger.settings_of(options.feats_scp) | normalised,
    )


def _dict(options: Options, settings: Settings, ledger: Ledger) -> Step:
    pieces = [options.bpemodel] if options.bpemodel and options.units in ("bpe", "unigram") else []
    return Step([options.dict, *pieces], _given(options, "text", "nlsyms"))


def _tokenize(options: Options, settings: Settings, ledger: Ledger) -> Step:
    like = _tables(options.normalize_like, "normalization") if options.normalize_like else []
    return Step([options.output], [Source("text", options.text), *like, *_units(options)])


def _ngram(options: Options, settings: Settings, ledger: Ledger) -> Step:
    return Step([options.arpa], [Source("text", options.text)], {"order": options.order})


def _data2json(options: Options, settings: Settings, ledger: Ledger) -> Step:
    directory, features = options.data_dir, options.feat or options.data_dir / "feats.scp"
    speech = _audio(directory) if options.sound else [Source("feat", features, "scp")]
    if options.sound and options.fbank_conf:  # which may choose the channel
        speech.append(Source("fbank_conf", options.fbank_conf, "config"))
    labels = [*_tables(directory, *_LABELS), *_given(options, "dict"), *_units(options)]
    kept = {} if options.sound else ledger.settings_of(features)
    kept |= {source.role: ledger.digest(source) for source in _given(options, "bpemodel")}
    return Step([options.data_json], [*speech, *labels], kept)


def _average(options: Options, settings: Settings, ledger: Ledger) -> Step:
    directories = {path if path.is_dir() else path.parent for path in options.snapshots}
    return Step([options.out], [agreement.training_source("snapshots", d) for d in directories])


def _recognition(output: Path, data_json: Path, settings: Settings, ledger: Ledger) -> Step:
    files = settings.get(DecodingFiles)
    agreement.require_same_features(files, data_json, ledger)
    sources = [Source("data_json", data_json, "data.json"), *files.sources()]
    return Step([output], [*sources, *agreement.config_sources(settings)], files.search(settings))


def _asr_recog(options: Options, settings: Settings, ledger: Ledger) -> Step:
    return _recognition(options.result_label, options.recog_json, settings, ledger)


def _decode(options: Options, settings: Settings, ledger: Ledger) -> Step:
    recog = Settings.from_command_line(options.recog_options, [DecodingFiles])
    return _recognition(options.decode_dir / SCORE_FILE, options.data_json, recog, ledger)


def _gather(options: Options, settings: Settings, ledger: Ledger) -> Step:
    """The scores are of what the jobs decoded with, so those must be as they were."""
    results = sorted(options.decode_dir.glob("data.*.json"))
    if not (record := ledger.record_of(results[0]) if results else None):
        return Step([], [])
    sources = [*record.sources, *(Source("result", path) for path in results)]
    return Step([options.decode_dir / SCORE_FILE], sources, record.settings)


def _tts_decode(options: Options, settings: Settings, ledger: Ledger) -> Step:
    said = [Source("json", options.json, "data.json")] if options.json else []
    models = model_sources("model", options.model)
    if options.vocoder:
        models += model_sources("vocoder", options.vocoder)
    return Step([options.out.with_name("data.json")], models + said)


def _vocode(options: Options, settings: Settings, ledger: Ledger) -> Step:
    data = [*_audio(options.data_dir), *_tables(options.data_dir, *_LABELS)]
    return Step([options.out_dir / "wav.scp"], [*data, *model_sources("model", options.model)])


def _states(options: Options, settings: Settings, ledger: Ledger) -> Step:
    sources = [*_audio(options.data_dir), *finished_model_sources(options.model)]
    if options.like:
        sources.append(Source("like", options.like / "feats.scp", "scp"))
    return Step([options.out_dir / "feats.scp"], sources)


def _pack(options: Options, settings: Settings, ledger: Ledger) -> Step:
    """A pack has no record: it holds all that it needs, and checks that itself."""
    files = settings.get(DecodingFiles)
    scores = [Source("scores", directory / SCORE_FILE) for directory in options.scores]
    ledger.require_fresh([*files.sources(), *scores])
    agreement.require_trained_with(files, options, ledger)
    for source in scores:
        agreement.require_scored_with(source.path, settings, ledger)
    return Step([options.out_dir.resolve()], [])


_STEPS: dict[str, Callable[[Options, Settings, Ledger], Step]] = {
    "data import": _data_import,
    "data split": _data_split,
    "label": _label,
    "speak": _speak,
    "evaluate": _evaluate,
    "fbank": _fbank,
    "cmvn": _cmvn,
    "dump": _dump,
    "dict": _dict,
    "tokenize": _tokenize,
    "ngram": _ngram,
    "data2json": _data2json,
    "average": _average,
    "asr-recog": _asr_recog,
    "decode": _decode,
    "gather": _gather,
    "tts-decode": _tts_decode,
    "vocode": _vocode,
    "states": _states,
    "pack": _pack,
}
