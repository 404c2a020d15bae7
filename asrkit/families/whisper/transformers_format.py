"""Reading and writing Whisper in transformers' format."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from asrkit.config import Settings, option
from asrkit.errors import UserError
from asrkit.families.hub_source import ModelSource
from asrkit.families.whisper import tokenizer_files
from asrkit.families.whisper.architecture import Architecture, Sizes
from asrkit.families.whisper.decoder import UNKNOWN_LANGUAGE
from asrkit.families.whisper.log_mel import HOP, SAMPLE_RATE, WINDOW
from asrkit.families.whisper.model import WhisperModel
from asrkit.families.whisper.tokens import END_OF_TEXT, WhisperVocabulary
from asrkit.files import atomic_write, write_json
from asrkit.text.byte_pairs import spelling_of, token_bytes
from asrkit.weights import files as weight_files

_FIXED = {"activation_function": "gelu", "scale_embedding": False, "tie_word_embeddings": True}
_SPELLING = "spelling."
_MIN_MULTILINGUAL_TOKENS = 51_865
_MAX_FIRST_TIMESTAMP = 50  # in frames: 1 s, as in every other runtime


@dataclass(frozen=True)
class _Config:
    vocab_size: int = option(at_least=1, at_most=2**20)
    # Ours, which transformers passes over
    asrkit_true_length: bool = option(False)
    asrkit_language: str | None = option(None)


@dataclass(frozen=True)
class Checkpoint:
    source: ModelSource
    architecture: Architecture
    vocabulary: WhisperVocabulary
    is_true_length: bool
    language: int  # its token, or UNKNOWN_LANGUAGE

    @classmethod
    def read(cls, source: ModelSource) -> "Checkpoint":
        for key, value in _FIXED.items():
            if source.config.get(key, value) != value:
                raise UserError(f"a Whisper needs {key}: {value}", where=source.name)
        config = Settings.from_stored(source.config, source.name).get(_Config)
        try:
            architecture = _architecture(source, config.vocab_size)
            vocabulary = WhisperVocabulary(_tokens(source, config.vocab_size))
            named = _named_language(source, vocabulary) or config.asrkit_language
            language = _language_token(named, vocabulary, architecture, source.name)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            cause = f"its tokeniser or generation config is malformed ({error!r:.100})"
            raise UserError(cause, where=source.name, cure="Download it again.") from None
        return cls(source, architecture, vocabulary, config.asrkit_true_length, language)

    def load_into(self, model: WhisperModel, mapped: bool) -> None:
        """Give it the weights in the precision that they are stored in, which is often half."""
        weights = {
            name.removeprefix("model."): value
            for path in self.source.weights()
            for name, value in weight_files.load(path, mapped).items()
            if name != "proj_out.weight"  # which is the tokens' embedding
        }
        weights["decoder.language"] = torch.tensor(self.language)
        # The format has no place for a CTC branch, which starts afresh.
        weights |= {n: v for n, v in model.state_dict().items() if n.startswith(_SPELLING)}
        weight_files.set_weights(model, weights, self.source.name, assign=True)


def _architecture(source: ModelSource, vocabulary_size: int) -> Architecture:
    sizes = Settings.from_stored(source.config, source.name).get(Sizes)
    generation = source.config | (source.json("generation_config.json") or {})
    heads = generation.get("alignment_heads") or ()
    is_large = vocabulary_size >= _MIN_MULTILINGUAL_TOKENS
    stored = vars(sizes) | {
        "is_multilingual": generation.get("is_multilingual", is_large),
        "alignment_heads": [layer * sizes.decoder_attention_heads + head for layer, head in heads],
        **{key: generation.get(key) or [] for key in ("suppress_tokens", "begin_suppress_tokens")},
    }
    return Settings.from_stored(stored, source.name).get(Architecture)


def _named_language(source: ModelSource, vocabulary: WhisperVocabulary) -> str | None:
    """Read the model's language. As in transformers, `forced_decoder_ids` come last."""
    generation = source.json("generation_config.json") or source.config
    if generation.get("language") or generation.get("task"):
        named: str | None = generation.get("language")
        return named
    forced = generation.get("forced_decoder_ids") or source.config.get("forced_decoder_ids")
    token = dict(forced or ()).get(1, UNKNOWN_LANGUAGE)
    return vocabulary.language_of(token) if token in vocabulary.languages.values() else None


def _language_token(
    named: str | None, vocabulary: WhisperVocabulary, architecture: Architecture, where: str
) -> int:
    if not architecture.is_multilingual:
        return vocabulary.languages.get("en", UNKNOWN_LANGUAGE)
    try:
        return vocabulary.language_token(named, True) if named else UNKNOWN_LANGUAGE
    except UserError as error:
        raise error.at(f"{where}: the language in its config") from None


def _tokens(source: ModelSource, size: int) -> list[str]:
    if whole := source.json("tokenizer.json"):
        ids = whole["model"]["vocab"] | {t["content"]: t["id"] for t in whole["added_tokens"]}
    elif ids := source.json("vocab.json"):
        ids |= source.json("added_tokens.json") or {}
    else:
        cure = "Save its tokeniser beside it, with processor.save_pretrained."
        raise UserError("it has no tokenizer.json or vocab.json", where=source.name, cure=cure)
    names, end = {index: name for name, index in ids.items()}, ids[END_OF_TEXT]
    text = [spelling_of(token_bytes(names[index])) for index in range(end)]
    last = max(names)  # older tokenisers stop before the timestamps
    return text + [names.get(n) or f"<|{(n - last - 1) / 50:.2f}|>" for n in range(end, size)]


def write(model: WhisperModel, directory: Path) -> None:
    """Write a folder for `WhisperForConditionalGeneration`, `WhisperProcessor` and asrkit."""
    architecture, vocabulary = model.decoder.architecture, model.vocabulary
    name, language, _ = model.language or (None, None, None)
    ids = dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), vocabulary.end)
    ids["decoder_start_token_id"] = vocabulary.start_of_transcript
    own = _Config(
        vocab_size=len(vocabulary),
        asrkit_true_length=not model.encoder.pads_to_longest,
        asrkit_language=name,
    )
    sizes = {field.name: getattr(architecture, field.name) for field in fields(Sizes)}
    kind = {"model_type": "whisper", "architectures": ["WhisperForConditionalGeneration"]}
    write_json(directory / "config.json", kind | sizes | _FIXED | ids | vars(own))
    write_json(directory / "generation_config.json", ids | _generation(model, language))
    write_preprocessor(model, directory)
    tokenizer_files.write(model, directory)
    weights = {f"model.{name}": value for name, value in model.state_dict().items()}
    ours = "model.decoder.language", f"model.{_SPELLING}"
    weights = {name: value for name, value in weights.items() if not name.startswith(ours)}
    with atomic_write(directory / "model.safetensors") as file:
        file.write(safetensors.torch.save(weights, {"format": "pt"}))


def _generation(model: WhisperModel, language: str | None) -> dict[str, Any]:
    architecture, vocabulary = model.decoder.architecture, model.vocabulary
    multilingual = {
        "lang_to_id": {f"<|{code}|>": token for code, token in vocabulary.languages.items()},
        "task_to_id": {"translate": vocabulary.transcribe - 1, "transcribe": vocabulary.transcribe},
        "task": "transcribe",
        "language": language and f"<|{language}|>",
    }
    return (multilingual if architecture.is_multilingual else {}) | {
        "is_multilingual": architecture.is_multilingual,
        "alignment_heads": architecture.heads_that_align(),
        "suppress_tokens": architecture.suppress_tokens or None,
        "begin_suppress_tokens": architecture.begin_suppress_tokens or None,
        "no_timestamps_token_id": vocabulary.start,
        "prev_sot_token_id": vocabulary.no_speech - 1,
        # return_timestamps is left unset: transformers then turns it on for long recordings alone.
        "max_initial_timestamp_index": _MAX_FIRST_TIMESTAMP,
        "max_length": architecture.max_target_positions,
    }


def write_preprocessor(model: WhisperModel, directory: Path) -> None:
    config = {
        "feature_extractor_type": "WhisperFeatureExtractor",
        "processor_class": "WhisperProcessor",
        "feature_size": model.decoder.architecture.num_mel_bins,
        "chunk_length": model.encoder.longest_input // SAMPLE_RATE,
        "sampling_rate": SAMPLE_RATE,
        "n_fft": WINDOW,
        "hop_length": HOP,
    }
    write_json(directory / "preprocessor_config.json", config)
