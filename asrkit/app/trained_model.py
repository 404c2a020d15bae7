"""How the commands that run a trained recogniser name it, and load it with its data."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import torch

from asrkit.app.foreign_model import load_foreign
from asrkit.config import option
from asrkit.data.corpus import SpeechCorpus
from asrkit.devices import prepare_device
from asrkit.features.preprocess import Preprocess
from asrkit.formats.data_json import (
    read_data_json,
)
from asrkit.models.asr import AsrModel
from asrkit.weights.description import FILE_NAME, AsrDescription
from asrkit.weights.trained import load_asr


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
            feature_pipeline=description.feature_pipeline,
        )
        corpus.require_input_size(description.input_size, path)
        return corpus
