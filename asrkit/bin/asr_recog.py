"""Recognise the utterances of a data.json, into ESPnet1's result file. This is asr_recog.py."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import torch

from asrkit.bin.wiring.foreign_model import load_foreign
from asrkit.config import Settings, option
from asrkit.data.corpus import SpeechCorpus
from asrkit.features.preprocess import Preprocess
from asrkit.formats.data_json import (
    read_data_json,
    require_labels,
    result_entry,
    write_entries,
)
from asrkit.inference.fusion import LmFiles
from asrkit.inference.recognizer import DecodeOptions, Recognizer
from asrkit.models.asr import AsrModel
from asrkit.models.unsupported import UnsupportedInDecoding
from asrkit.runtime import prepare_device
from asrkit.weights.description import FILE_NAME, AsrDescription
from asrkit.weights.trained import load_asr

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    recog_json: Path = option(help="The utterances.")
    result_label: Path = option(help="The result file to write.")
    api: Literal["v1", "v2"] = option(
        "v1", "Accepted for ESPnet1's sake. Both are the same search."
    )
    model_module: str | None = option(
        None, "The model's class, if that is your own with ESPnet1's ASRInterface."
    )


@dataclass(frozen=True)
class ModelOptions:
    """The recogniser"""

    model: Path = option(help="Weights or a snapshot, asrkit's or ESPnet1's.")
    part: Literal["model", "teacher"] = option("model", "Which of a snapshot's networks.")
    model_conf: Path | None = option(None, "Its model.json, if that is not beside it.")
    preprocess_conf: Path | None = option(None, "Transforms to use instead of the model's own.")
    ngpu: int = option(0, "1 runs it on a GPU.", at_least=0, at_most=1)
    dtype: Literal["float32", "float64", "float16"] = option("float32", "What it computes in.")
    backend: Literal["pytorch"] = option("pytorch", "Accepted because ESPnet1's recipes pass it.")

    def load(self, foreign_class: str | None = None) -> tuple[AsrModel, AsrDescription]:
        device = prepare_device(0 if self.ngpu else None)
        if foreign_class:
            conf = self.model_conf or self.model.with_name(FILE_NAME)
            model, description = load_foreign(foreign_class, self.model, conf)
        else:
            model, description = load_asr(self.model, self.model_conf, self.part)
        return model.to(device, getattr(torch, self.dtype)), description

    def corpus(self, path: Path, model: AsrModel, description: AsrDescription) -> SpeechCorpus:
        """A data.json as that model hears it."""
        utterances, preprocess = read_data_json(path), description.preprocess
        if self.preprocess_conf:
            preprocess = Preprocess.read(self.preprocess_conf)
        corpus = SpeechCorpus(
            utterances,
            preprocess.without_augmentation(),
            sample_rate=model.encoder.sample_rate,
            front_end=description.front_end,
        )
        corpus.require_input_size(description.input_size, path)
        return corpus


OPTIONS = (Arguments, ModelOptions, LmFiles, DecodeOptions, UnsupportedInDecoding)
INERT = ("debugmode", "seed", "word-dict")


def run(settings: Settings) -> None:
    arguments, chosen = settings.get(Arguments), settings.get(ModelOptions)
    model, description = chosen.load(arguments.model_module)
    vocabulary = description.vocabulary
    lms = settings.get(LmFiles).load(vocabulary, next(model.parameters()).device)
    corpus = chosen.corpus(arguments.recog_json, model, description)
    utterances = corpus.utterances
    require_labels((u for u in utterances if u.transcript), vocabulary, arguments.recog_json)

    options = settings.get(DecodeOptions)
    if arguments.model_module:
        options = replace(options, batchsize=1)  # the interface takes one utterance
    recognizer = Recognizer(model, vocabulary, options, *lms)
    entries = {}
    for utterance, nbest in recognizer.decode(corpus):
        entries[utterance.id] = result_entry(utterance, nbest, vocabulary)
        best = " ".join(vocabulary.decode(nbest[0].tokens))
        logger.info("%d/%d %s: %s", len(entries), len(utterances), utterance.id, best)
    write_entries(arguments.result_label, entries)
