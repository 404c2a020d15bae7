"""Pack a model into one self-contained directory, which `asrkit transcribe` takes.

It gets the weights as safetensors, how the features are made, the tokeniser, the language model,
the decoding options (from --config, as for asr-recog) and the scores.
"""

import logging
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from asrkit.audio.bandwidth import bandwidth_of, recordings_in
from asrkit.commands import agreement
from asrkit.commands.agreement import DecodingFiles
from asrkit.commands.inference.trained_model import ModelFiles
from asrkit.commands.outputs import Outputs
from asrkit.commands.steps import (
    Step,
    given_files,
)
from asrkit.config import Settings, option, positional, to_dict
from asrkit.config.unsupported import UnsupportedInDecoding
from asrkit.errors import UserError
from asrkit.families.description import AsrDescription
from asrkit.families.interface import AsrModel
from asrkit.features.pipeline import FeaturePipeline
from asrkit.formats.data_json import SOUND_FRAMES_PER_SECOND, read_utterance_table
from asrkit.formats.decode_dirs import scores_of, split_name
from asrkit.inference.lm_files import LmFiles
from asrkit.inference.shipped import SegmentationOptions
from asrkit.models.lm import LanguageModel
from asrkit.provenance.guard import Output
from asrkit.provenance.ledger import Ledger
from asrkit.search.lookahead import WordLm
from asrkit.search.options import ESPNET_TRANSDUCER_SEARCH, DecodeOptions
from asrkit.stored import pack
from asrkit.stored.made_from import Source
from asrkit.stored.model_json import FILE_NAME
from asrkit.stored.scores import SCORE_FILE
from asrkit.text.normalize import Normalization
from asrkit.text.tokenizers import UnitOptions
from asrkit.weights.description import LmDescription
from asrkit.weights.files import save_safetensors

logger = logging.getLogger(__name__)
_HEADROOM, _SHORTEST_LIMIT = 1.5, 5.0  # over the longest utterance; seconds


@dataclass(frozen=True)
class PackOptions:
    """What else goes into the pack"""

    fbank_config: Path | None = option(None, "The filterbank options that made the features.")
    cmvn: Path | None = option(None, "The CMVN statistics that normalised the features.")
    do_delta: bool = option(False, "Whether delta features were appended.")
    data_dir: Path | None = option(
        None, "The training set's data directory, for its bandwidth and text normalisation."
    )
    train_json: tuple[Path, ...] = option(
        (),
        "Each training set's data.json. Long recordings are cut to about their lengths.",
        repeatable=True,
    )
    scores: tuple[Path, ...] = option((), "Decode directories, whose scores are kept in the pack.")


def pack_model(out_dir: Path, settings: Settings) -> None:
    options, units = settings.get(PackOptions), settings.get(UnitOptions)
    lm_files = settings.get(LmFiles)
    if lm_files.hot_words:
        raise UserError("hot words are not packed", cure="Give them to `asrkit transcribe`.")
    model, description = settings.get(ModelFiles).read()
    description = description.portable()
    if not (description.family.takes_waveforms or description.feature_pipeline):
        description = replace(description, feature_pipeline=_feature_pipeline(options, description))
    if not description.bandwidth:
        description = replace(description, bandwidth=_bandwidth(options, description, model))
    # Parts that do not fit each other are named now, and not when the pack is first used.
    units.build()
    lms = lm_files.load(description.vocabulary, torch.device("cpu"))
    model.search(settings.get(DecodeOptions), lms)
    manifest = {
        "decoding": to_dict(
            settings.get(DecodeOptions), _segmentation_options(settings, description)
        ),
        "text": _text_of(settings),
        "scores": _scores_of(options.scores),
    }
    with pack.packing(out_dir, manifest) as directory:
        save_safetensors(directory / pack.WEIGHTS, model.stored_module)
        description.write(directory / FILE_NAME, {})
        if units.bpemodel:
            shutil.copyfile(units.bpemodel, directory / pack.PIECES)
        for role, name in pack.COPIED_LMS.items():
            if path := getattr(lm_files, role):
                shutil.copyfile(path, directory / name)
        _add_lm(lms.neural, lm_files, directory)
    logger.info("packed %s", out_dir)


def _add_lm(lm: LanguageModel | WordLm | None, files: LmFiles, directory: Path) -> None:
    for folder, weights, conf in (
        (directory / pack.LM, files.rnnlm, files.rnnlm_conf),
        (directory / pack.WORD_LM, files.word_rnnlm, files.word_rnnlm_conf),
    ):
        if lm and weights:
            save_safetensors(folder / pack.WEIGHTS, lm.network if isinstance(lm, WordLm) else lm)
            LmDescription.read(conf or weights.with_name(FILE_NAME)).write(folder / FILE_NAME, {})


def _feature_pipeline(options: PackOptions, description: AsrDescription) -> FeaturePipeline:
    if options.cmvn is None:
        raise UserError("--cmvn is required", cure="A recipe has it as data/<train set>/cmvn.ark.")
    feature_pipeline = FeaturePipeline.read(options.fbank_config, options.cmvn, options.do_delta)
    if feature_pipeline.size != (wanted := description.input_size):
        cause = f"these features have {feature_pipeline.size} dimensions, the model's {wanted}"
        cure = "Give the --fbank-config and --do-delta that it was trained on."
        raise UserError(cause, cure=cure)
    return feature_pipeline


def _bandwidth(options: PackOptions, description: AsrDescription, model: AsrModel) -> float | None:
    """Training on dumped features does not see the audio. Kaldi keeps cmvn.ark beside wav.scp."""
    features = description.feature_pipeline
    sample_rate = features.sample_rate if features else model.encoder.sample_rate
    data_dir = options.data_dir or (options.cmvn and options.cmvn.parent)
    return bandwidth_of(recordings_in(data_dir), sample_rate) if data_dir and sample_rate else None


def _segmentation_options(settings: Settings, description: AsrDescription) -> SegmentationOptions:
    """A model that was trained from scratch does badly on much longer speech than it has heard."""
    options, paths = settings.get(SegmentationOptions), settings.get(PackOptions).train_json
    if (
        not paths
        or description.family.suits_long_utterances
        or settings.first_given("longest_seconds")
    ):
        return options
    frames = max(read_utterance_table(path).column("frames").max() for path in paths)
    seconds = frames / SOUND_FRAMES_PER_SECOND
    limit = min(max(round(_HEADROOM * seconds), _SHORTEST_LIMIT), options.longest_seconds)
    return SegmentationOptions(longest_seconds=limit)


def _text_of(settings: Settings) -> dict[str, Any]:
    units, data_dir = settings.get(UnitOptions), settings.get(PackOptions).data_dir
    return {
        "units": units.units if settings.first_given("units") else None,
        "symbols": units.symbols(),
        "normalization": Normalization.of_directory(data_dir).steps if data_dir else (),
    }


def _scores_of(directories: tuple[Path, ...]) -> dict[str, Any]:
    """The totals, without the speakers, whose names should not travel with a model."""
    totals = {}
    for directory in directories:
        scores = scores_of(directory)
        totals[split_name(directory)[0]] = {"unit": scores["unit"]} | {
            unit: {key: value for key, value in scores[unit].items() if key != "speakers"}
            for unit in ("word", "char")
        }
    return totals


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    out_dir: Path = positional("The directory to write. An earlier pack there is replaced.")


def _pack(directory: Path, settings: Settings) -> list[Output]:
    pack.require_replaceable(directory)
    return [directory / name for name in pack.FILES]


OPTIONS = (
    Arguments,
    ModelFiles,
    PackOptions,
    LmFiles,
    UnitOptions,
    SegmentationOptions,
    DecodeOptions,
    UnsupportedInDecoding,
)
OUTPUTS: Outputs = {"out_dir": _pack}
INERT = ("api", "dtype", *ESPNET_TRANSDUCER_SEARCH)


def step(settings: Settings, ledger: Ledger) -> Step:
    """A pack has no record: it holds all that it needs, and checks that itself."""
    options = settings.get(PackOptions)
    files = settings.get(DecodingFiles)
    scores = [Source("scores", directory / SCORE_FILE) for directory in options.scores]
    ledger.require_fresh([*files.sources(), *scores])
    bpemodel = settings.get(UnitOptions).bpemodel
    given: dict[str, object] = {"do_delta": options.do_delta}
    given |= {s.role: ledger.digest(s) for s in given_files(cmvn=options.cmvn, bpemodel=bpemodel)}
    if options.cmvn:
        given |= agreement.filterbank_settings(options.fbank_config)
    agreement.require_trained_with(files, given, ledger)
    for source in scores:
        agreement.require_scored_with(source.path, settings, ledger)
    return Step([settings.get(Arguments).out_dir.resolve()], [])


def run(settings: Settings) -> None:
    pack_model(settings.get(Arguments).out_dir, settings)
