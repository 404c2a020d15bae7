"""Language models and TTSs, rebuilt from their description and their weights."""

from pathlib import Path

from asrkit.errors import UserError
from asrkit.formats.vocabulary import Vocabulary
from asrkit.models.lm import LanguageModel
from asrkit.models.size import build_within_limits
from asrkit.models.tts.interface import Tts
from asrkit.stored.model_json import FILE_NAME
from asrkit.weights.description import LmDescription, TtsDescription
from asrkit.weights.files import load, load_into, set_weights


def load_lm(
    path: Path, vocabulary: Vocabulary, description_path: Path | None = None
) -> LanguageModel:
    lm, description = load_any_lm(path, description_path)
    if description.vocabulary.tokens != vocabulary.tokens:
        cure = "Train it with the recogniser's dictionary, or give a word LM as --word-rnnlm."
        raise UserError("its tokens are not the recogniser's", where=path, cure=cure)
    return lm


def load_any_lm(
    path: Path, description_path: Path | None = None
) -> tuple[LanguageModel, LmDescription]:
    description = LmDescription.read(description_path or path.with_name(FILE_NAME))
    lm = build_within_limits(lambda: description.options.build(len(description.vocabulary)), path)
    load_into(lm, path)
    return lm.eval(), description


def load_tts(path: Path, description_path: Path | None = None) -> tuple[Tts, TtsDescription]:
    """Load a TTS from its weights, or from a snapshot of the cycle, which also holds one."""
    description = TtsDescription.read(description_path or path.with_name(FILE_NAME))
    tts, content = build_within_limits(description.build, path), load(path)
    set_weights(tts, content.get("tts") or content.get("model") or content, path)
    return tts.eval(), description
