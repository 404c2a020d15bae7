"""Who says what, and how fast.

A take follows from the seed and its own sentence, so more text changes no earlier take.
"""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from asrkit.config import option
from asrkit.errors import UserError
from asrkit.files import stream_lines
from asrkit.formats.tables import normalize_text, read_transcripts
from asrkit.speaking.voices import Voice
from asrkit.text.casing import lower
from asrkit.text.normalize import Normalization

T = TypeVar("T")
MAX_SENTENCE_LENGTH, MAX_TAKES = 1000, 5_000_000
_TEMPOS = 0.7, 0.8, 0.9, 1.0, 1.15  # few, since Piper is started again for each
_CARRIED_SHARE = 0.8
_TAG = re.compile(r"<\w+>|\[\w+\]")  # such as <noise>, which is written and not said
_PUNCTUATION = ".,;:!?¿¡()\"'“”„‘’«»"
_MARKUP = re.compile(r"[\[\]\x00-\x1f]")  # eSpeak NG and Piper would take it for phonemes or orders


@dataclass(frozen=True)
class TakeOptions:
    """What is said"""

    ids: bool = option(False, "TEXT is in Kaldi's text format, with an id before each sentence.")
    copies: int = option(4, "How often each sentence is said.", at_least=1, at_most=MAX_TAKES)
    min_utterances: int = option(
        0, "Raise --copies until there are so many utterances.", at_least=0, at_most=MAX_TAKES
    )
    carriers: Path | None = option(
        None,
        "Sentences in Kaldi's text format. TEXT is then a list of words or phrases, and in most "
        "utterances one of those replaces a word of such a sentence.",
    )
    respellings: Path | None = option(
        None, "Words that the voices get wrong: on each line a word, and what to say in its place."
    )
    pause_share: float = option(
        0.2, "The share of the words that a pause follows.", at_least=0, at_most=0.5
    )
    seed: int = option(1, "Random seed of the voices, speeds, rooms and noises.", at_least=0)


@dataclass(frozen=True)
class Take:
    id: str
    transcript: str
    spoken: str  # as the voice is given it
    voice: Voice
    tempo: float
    seed: int  # of how it is recorded


def plan_takes(
    text: Path, voices: Sequence[Sequence[Voice]], options: TakeOptions, normalize: Normalization
) -> list[Take]:
    """Plan a text's takes. Groups of `voices` take turns, and a voice is drawn from each."""
    sentences = _read_sentences(text, options.ids, normalize)
    copies = max(options.copies, math.ceil(options.min_utterances / len(sentences)))
    if (count := copies * len(sentences)) > MAX_TAKES:
        cause = f"that makes {count:,} utterances, and the limit is {MAX_TAKES:,}"
        raise UserError(cause, where=text, cure="Lower --copies, or speak the text in parts.")
    carriers = _read_sentences(options.carriers, True, normalize) if options.carriers else []
    respellings = _read_respellings(options.respellings, normalize)
    takes = []
    for name, sentence in _named(sentences):
        first_group = _number(options.seed, name)
        for copy in range(copies):
            rng = np.random.default_rng(seed := _number(options.seed, name, copy))
            group = voices[(first_group + copy) % len(voices)]
            voice, tempo = _draw(group, rng), _draw(_TEMPOS, rng)
            transcript = _in_carrier(sentence, carriers, rng)
            words = _spoken_words(transcript, respellings, normalize.language)
            spoken = _with_pauses(words, rng.uniform(0, 2 * options.pause_share), rng)
            takes.append(
                Take(f"{voice.name}-{name}-{copy}", transcript, spoken, voice, tempo, seed)
            )
    return takes


def _read_sentences(path: Path, has_ids: bool, normalize: Normalization) -> list[str]:
    lines = read_transcripts(path).items() if has_ids else enumerate(stream_lines(path), 1)
    sentences = []
    for place, line in lines:
        if len(line) > MAX_SENTENCE_LENGTH:
            cause = f"has {len(line):,} characters, and the limit is {MAX_SENTENCE_LENGTH:,}"
            raise UserError(cause, where=f"{path}:{place}", cure="Put one sentence on each line.")
        if any(map(str.isalnum, _TAG.sub("", sentence := normalize(line)))):
            sentences.append(sentence)
    if not sentences:
        raise UserError("holds nothing to say", where=path)
    return sentences


def _read_respellings(path: Path | None, normalize: Normalization) -> dict[str, str]:
    respellings = {}
    for number, line in enumerate(stream_lines(path) if path else (), 1):
        word, _, said = normalize_text(line).partition(" ")
        if word and not said:
            raise UserError(f"'{word}' has no respelling", where=f"{path}:{number}")
        respellings[normalize(word).casefold()] = said
    return respellings


def _named(sentences: Sequence[str]) -> Iterator[tuple[str, str]]:
    seen: Counter[str] = Counter()
    for sentence in sentences:
        seen[sentence] += 1
        yield f"{_number(sentence, seen[sentence]):016x}", sentence


def _number(*parts: object) -> int:
    return int.from_bytes(hashlib.sha256(ascii(parts).encode()).digest()[:8], "big")


def _draw(choices: Sequence[T], rng: np.random.Generator) -> T:
    return choices[int(rng.integers(len(choices)))]


def _in_carrier(phrase: str, carriers: Sequence[str], rng: np.random.Generator) -> str:
    if not carriers or rng.random() > _CARRIED_SHARE:
        return phrase
    words = _draw(carriers, rng).split()
    words[rng.integers(len(words))] = phrase
    return " ".join(words)


def _spoken_words(text: str, respellings: Mapping[str, str], language: str | None) -> list[str]:
    """Return the words to say. All capitals are lowered, or short words would be spelt out."""
    words = _TAG.sub(" ", text).split()
    is_shouted = "".join(words).isupper()

    def said(word: str) -> str:
        for core in (word, word.strip(_PUNCTUATION)):
            if respelt := respellings.get(core.casefold()):
                return word.replace(core, respelt)
        return lower(word, language) if is_shouted else word

    return [spoken for word in words if (spoken := _MARKUP.sub(" ", said(word)).strip())]


def _with_pauses(words: Sequence[str], share: float, rng: np.random.Generator) -> str:
    *first, last = words
    return " ".join([*(w + "," * (w[-1].isalnum() and rng.random() < share) for w in first), last])
