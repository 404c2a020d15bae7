"""How the commands that run a trained recogniser name it, and load it with its data."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import torch

from asrkit.config import option
from asrkit.data.corpus import SpeechCorpus
from asrkit.families.description import AsrDescription, load_asr
from asrkit.families.interface import AsrModel
from asrkit.families.own_tokens import in_own_tokens
from asrkit.families.registry import OwnClass
from asrkit.features.preprocess import Preprocess
from asrkit.formats.data_json import read_data_json
from asrkit.inference import precision
from asrkit.machine.devices import chosen_device, gpu_option

_WHOLE_MODEL = {"float64": torch.float64, "float16": torch.float16}


@dataclass(frozen=True)
class ModelFiles(OwnClass):
    """The recogniser"""

    model: Path = option(help="The recogniser's weights or a snapshot, asrkit's or ESPnet1's.")
    part: Literal["model", "teacher"] = option(
        "model", "Which of a snapshot's networks: the model, or its EMA teacher."
    )
    model_conf: Path | None = option(None, "The model's model.json, if that is not beside it.")

    def read(self, preprocess_conf: Path | None = None) -> tuple[AsrModel, AsrDescription]:
        model, description = load_asr(
            self.model, self.model_conf, self.part, self.model_module, preprocess_conf
        )
        model.merge_adapters()
        return model, description


@dataclass(frozen=True)
class ModelOptions(ModelFiles):
    """Running the recogniser"""

    preprocess_conf: Path | None = option(
        None, "Feature transforms to use instead of the model's own."
    )
    ngpu: int | None = gpu_option()
    dtype: Literal["float32", "float64", "float16", "bfloat16", "auto"] = option(
        "float32", precision.HELP
    )
    backend: Literal["pytorch"] = option("pytorch", "Accepted because ESPnet1's recipes pass it.")

    def load(self) -> tuple[AsrModel, AsrDescription]:
        device = chosen_device(self.ngpu, runs_users_code=bool(self.model_module))
        model, description = self.read(self.preprocess_conf)
        model.to(device, _WHOLE_MODEL.get(self.dtype, torch.float32))
        precision.choose_precision(model, self.dtype)
        return model, description

    def corpus(self, path: Path, model: AsrModel, description: AsrDescription) -> SpeechCorpus:
        """A data.json as that model hears it."""
        utterances, preprocess = read_data_json(path), description.preprocess
        if self.preprocess_conf:
            preprocess = Preprocess.read(self.preprocess_conf)
        corpus = SpeechCorpus(
            in_own_tokens(utterances, model),
            preprocess.without_augmentation(),
            sample_rate=model.encoder.sample_rate,
            feature_pipeline=description.feature_pipeline,
            bandwidth=description.bandwidth,
        )
        corpus.require_input_size(description.input_size, path)
        return corpus
