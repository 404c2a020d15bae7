"""Trained networks, rebuilt from their description and their weights."""

from pathlib import Path

from asrkit.errors import UserError
from asrkit.formats.vocabulary import Vocabulary
from asrkit.models.asr import AsrModel
from asrkit.models.lm import LanguageModel
from asrkit.weights.description import FILE_NAME, AsrDescription, LmDescription
from asrkit.weights.files import load_into


def load_asr(
    path: Path, description_path: Path | None = None, part: str = "model"
) -> tuple[AsrModel, AsrDescription]:
    description = AsrDescription.read(description_path or path.with_name(FILE_NAME))
    model = AsrModel(description.input_size, len(description.vocabulary), description.options)
    load_into(model, path, part)
    return model.eval(), description


def load_lm(
    path: Path, vocabulary: Vocabulary, description_path: Path | None = None
) -> LanguageModel:
    description = LmDescription.read(description_path or path.with_name(FILE_NAME))
    if description.vocabulary.tokens != vocabulary.tokens:
        cure = "Train the language model with the recogniser's dictionary."
        raise UserError("its tokens are not the recogniser's", where=path, cure=cure)
    lm = description.options.build(len(vocabulary))
    load_into(lm, path)
    return lm.eval()
