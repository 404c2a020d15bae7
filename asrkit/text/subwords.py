"""Training sentencepiece models."""

import io
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import sentencepiece

from asrkit.errors import UserError
from asrkit.text.tokenizers import WORD_START

_PROBE_SIZE = 100_000
_MAX_SENTENCE_BYTES = 4192  # sentencepiece passes over a longer sentence


def train_subwords(sentences: Sequence[str], mode: str, size: int, symbols: Sequence[str]) -> bytes:
    """Return a model of exactly `size` subwords, or say which sizes this text allows."""
    plain = "\n".join(sentences)
    for symbol in symbols:
        plain = plain.replace(symbol, "")
    smallest = len({*plain, WORD_START} - {" ", "\n"}) + len(set(symbols)) + 1  # and <unk>
    model = _train(sentences, mode, size if size >= smallest else _PROBE_SIZE, symbols)
    largest = sentencepiece.SentencePieceProcessor(model_proto=model).get_piece_size()
    if not smallest <= size <= largest:
        raise UserError(
            f"this text allows {smallest} to {largest} {mode} subwords, not {size}",
            cure=f"Try --nbpe {min((smallest + largest) // 2, smallest + 5000)}.",
        )
    return model


def train_with_flags(flags: Mapping[str, str]) -> None:
    """Train a model as spm_train does, but without its NFKC unless the flags ask for that."""
    defaults: dict[str, Any] = {"minloglevel": 1}
    if not flags.get("normalization_rule_tsv"):
        defaults["normalization_rule_name"] = "identity"
    try:
        sentencepiece.SentencePieceTrainer.train(**{**defaults, **flags})
    except (OSError, RuntimeError, ValueError) as error:
        raise UserError(str(error).split("] ", 1)[-1].strip() or str(error)) from None


def _train(sentences: Sequence[str], mode: str, size: int, symbols: Sequence[str]) -> bytes:
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(part for sentence in sentences for part in _within_limit(sentence)),
        model_writer=model,
        model_type=mode,
        vocab_size=size,
        hard_vocab_limit=False,
        character_coverage=1.0,
        normalization_rule_name="identity",  # so that joined subwords spell the transcript
        user_defined_symbols=[symbol for symbol in symbols if symbol != "<unk>"],
        bos_id=-1,
        eos_id=-1,
        num_threads=1,  # more would make the result depend on the machine
        minloglevel=2,
    )
    return model.getvalue()


def _within_limit(sentence: str) -> list[str]:
    if len(sentence.encode()) <= _MAX_SENTENCE_BYTES:
        return [sentence]
    return textwrap.wrap(sentence, _MAX_SENTENCE_BYTES // 4, break_on_hyphens=False)
