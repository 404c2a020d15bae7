"""Pack a model into one self-contained directory, which `asrkit transcribe` takes.

It gets the weights as safetensors, how the features are made, the tokeniser, the language model,
the decoding options (from --config, as for asr-recog) and the scores.
"""

import logging
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import torch

from asrkit.config import Settings, option, positional, to_dict
from asrkit.errors import UserError
from asrkit.features.pipeline import FeaturePipeline
from asrkit.formats.data_json import SOUND_FRAMES_PER_SECOND, read_utterance_table
from asrkit.formats.decode_dirs import split_name
from asrkit.inference.fusion import LmFiles
from asrkit.inference.recognizer import DecodeOptions, Recognizer
from asrkit.inference.shipped import SegmentationOptions
from asrkit.models.lm import LanguageModel
from asrkit.models.unsupported import UnsupportedInDecoding
from asrkit.search.lookahead import WordLm
from asrkit.stored import pack
from asrkit.stored.scores import read_scores
from asrkit.text.normalize import Normalization
from asrkit.text.tokenizers import UnitOptions
from asrkit.weights.description import FILE_NAME, AsrDescription, LmDescription
from asrkit.weights.files import save_safetensors
from asrkit.weights.trained import load_asr

logger = logging.getLogger(__name__)
_HEADROOM, _SHORTEST_LIMIT = 1.5, 5.0  # over the longest utterance; seconds


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    out_dir: Path = positional("The directory to write. An earlier pack there is replaced.")
    model: Path = option(help="Weights or a snapshot, ours or ESPnet1's.")
    part: Literal["model", "teacher"] = option("model", "Which of a snapshot's networks.")
    model_conf: Path | None = option(None, "Its model.json, if that is not beside it.")
    fbank_config: Path | None = option(None, "The options that made the features.")
    cmvn: Path | None = option(None, "The statistics that normalised them.")
    do_delta: bool = option(False, "Whether deltas were then appended.")
    data_dir: Path | None = option(None, "The training set's, for how its text was normalised.")
    train_json: Path | None = option(None, "Long recordings are cut to about its lengths.")
    scores: tuple[Path, ...] = option((), "Decode directories, whose scores are kept.")


OPTIONS = (
    Arguments,
    LmFiles,
    UnitOptions,
    SegmentationOptions,
    DecodeOptions,
    UnsupportedInDecoding,
)
INERT = ("api",)


def run(settings: Settings) -> None:
    arguments, units = settings.get(Arguments), settings.get(UnitOptions)
    lm_files = settings.get(LmFiles)
    model, description = load_asr(arguments.model, arguments.model_conf, arguments.part)
    if source := description.options.pretrained_model:
        name = Path(source).name if Path(source).is_absolute() else source  # no path travels
        options = replace(description.options, pretrained_model=name)
        description = replace(description, options=options)
    elif not description.feature_pipeline:
        description = replace(
            description, feature_pipeline=_feature_pipeline(arguments, description)
        )
    # Parts that do not fit each other are named now, and not when the pack is first used.
    units.build()
    lm, ngram = lm_files.load(description.vocabulary, torch.device("cpu"))
    Recognizer(model, description.vocabulary, settings.get(DecodeOptions), lm, ngram)
    manifest = {
        "decoding": to_dict(
            settings.get(DecodeOptions), _segmentation_options(settings, description)
        ),
        "text": _text_of(settings),
        "scores": _scores_of(arguments.scores),
    }
    with pack.packing(arguments.out_dir, manifest) as directory:
        save_safetensors(directory / pack.WEIGHTS, model)
        description.write(directory / FILE_NAME, {})
        if units.bpemodel:
            shutil.copyfile(units.bpemodel, directory / pack.PIECES)
        if lm_files.ngram_model:
            shutil.copyfile(lm_files.ngram_model, directory / pack.NGRAM)
        _add_lm(lm, lm_files, directory)
    logger.info("packed %s", arguments.out_dir)


def _add_lm(lm: LanguageModel | WordLm | None, files: LmFiles, directory: Path) -> None:
    for folder, weights, conf in (
        (directory / pack.LM, files.rnnlm, files.rnnlm_conf),
        (directory / pack.WORD_LM, files.word_rnnlm, files.word_rnnlm_conf),
    ):
        if lm and weights:
            save_safetensors(folder / pack.WEIGHTS, lm.network if isinstance(lm, WordLm) else lm)
            LmDescription.read(conf or weights.with_name(FILE_NAME)).write(folder / FILE_NAME, {})


def _feature_pipeline(arguments: Arguments, description: AsrDescription) -> FeaturePipeline:
    if arguments.cmvn is None:
        raise UserError("--cmvn is required", cure="A recipe has it as data/<train set>/cmvn.ark.")
    feature_pipeline = FeaturePipeline.read(
        arguments.fbank_config, arguments.cmvn, arguments.do_delta
    )
    if feature_pipeline.size != (wanted := description.input_size):
        cause = f"these features have {feature_pipeline.size} dimensions, the model's {wanted}"
        cure = "Give the --fbank-config and --do-delta that it was trained on."
        raise UserError(cause, cure=cure)
    return feature_pipeline


def _segmentation_options(settings: Settings, description: AsrDescription) -> SegmentationOptions:
    """A model that was trained from scratch does badly on much longer speech than it has heard."""
    options, path = settings.get(SegmentationOptions), settings.get(Arguments).train_json
    if not path or description.pretrained or settings.first_given("longest_seconds"):
        return options
    seconds = read_utterance_table(path).column("frames").max() / SOUND_FRAMES_PER_SECOND
    limit = min(max(round(_HEADROOM * seconds), _SHORTEST_LIMIT), options.longest_seconds)
    return SegmentationOptions(longest_seconds=limit)


def _text_of(settings: Settings) -> dict[str, Any]:
    units, data_dir = settings.get(UnitOptions), settings.get(Arguments).data_dir
    return {
        "units": units.units if settings.first_given("units") else None,
        "symbols": units.symbols(),
        "normalization": Normalization.of_directory(data_dir).steps if data_dir else (),
    }


def _scores_of(directories: tuple[Path, ...]) -> dict[str, Any]:
    """The totals, without the speakers, whose names should not travel with a model."""
    totals = {}
    for directory in directories:
        scores = read_scores(directory)
        totals[split_name(directory)[0]] = {
            unit: {key: value for key, value in scores[unit].items() if key != "speakers"}
            for unit in ("word", "char")
        }
    return totals
