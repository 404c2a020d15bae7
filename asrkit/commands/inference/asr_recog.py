"""Recognise the utterances of a data.json, into ESPnet1's result file. This is asr_recog.py.

Stored features are decoded whole. Entries that list audio are recognised as by `asrkit transcribe`.
"""

import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import torch

from asrkit.audio.excerpts import read_excerpt
from asrkit.commands.inference.model_options import MODEL_OPTIONS, load
from asrkit.commands.inference.records import recognition_step
from asrkit.commands.outputs import Outputs, one_file
from asrkit.commands.steps import Step
from asrkit.config import Settings, option
from asrkit.config.unsupported import UnsupportedInDecoding
from asrkit.data.corpus import SpeechCorpus
from asrkit.errors import UserError
from asrkit.families.own_tokens import in_own_tokens
from asrkit.formats.data_json import (
    read_data_json,
    require_dimension,
    require_labels,
    result_entry,
    write_entries,
)
from asrkit.formats.decoding_time import DecodingTime
from asrkit.formats.transcripts import Alternative
from asrkit.formats.utterances import Utterance
from asrkit.inference.model import LoadedModel
from asrkit.inference.recordings import Audio, recognize
from asrkit.machine.threads import yielding_when_busy
from asrkit.provenance.ledger import Ledger
from asrkit.search.interface import Hypothesis
from asrkit.search.options import ESPNET_TRANSDUCER_SEARCH

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Arguments:
    recog_json: Path = option(help="The data.json of the utterances to recognise.")
    result_label: Path = option(help="The result file to write.")


@dataclass(frozen=True)
class EspnetOptions:
    """Accepted because ESPnet1's recipes pass them"""

    api: Literal["v1", "v2"] = option("v1", "Both are the same search.")
    backend: Literal["pytorch"] = option("pytorch", "There is no other.")


OPTIONS = (Arguments, *MODEL_OPTIONS, EspnetOptions, UnsupportedInDecoding)
OUTPUTS: Outputs = {"result_label": one_file}
INERT = ("debugmode", "seed", "word-dict", *ESPNET_TRANSDUCER_SEARCH)
TO_SAVE_MEMORY = "Lower --batchsize or --beam-size, or cut long recordings into segments."


def step(settings: Settings, ledger: Ledger) -> Step:
    return recognition_step(settings.get(Arguments).recog_json, settings, ledger)


@yielding_when_busy()
def run(settings: Settings) -> None:
    arguments, entries = settings.get(Arguments), {}
    utterances = read_data_json(arguments.recog_json)
    model = load(settings, for_audio=any(each.excerpt for each in utterances))
    for name, result in recognize_entries(model, utterances, arguments.recog_json):
        if isinstance(result, UserError):
            raise result.at(name)
        entries[name] = result.entry
    write_entries(arguments.result_label, entries)


class Recognised(NamedTuple):
    entry: dict[str, Any]  # of the result file
    text: str | None  # as `transcribe` writes it, if it came from audio


def recognize_entries(
    model: LoadedModel,
    utterances: Sequence[Utterance],
    path: Path,
    audio: Sequence[Audio] | None = None,
) -> Iterator[tuple[str, Recognised | UserError]]:
    """Recognise utterances of the data.json at `path`, from their `audio` if that is given."""
    by_id = {each.id: each for each in in_own_tokens(utterances, model.network)}
    if not model.network.tokenizer:
        require_labels((each for each in utterances if each.transcript), model.vocabulary, path)
    stored = [each for each in utterances if not each.excerpt] if audio is None else []
    require_dimension(stored, model.description.input_size, path)
    if audio is None:
        audio = [_ListedAudio(each) for each in utterances if each.excerpt]
    start = time.perf_counter()
    found = chain(_from_features(model, stored), _from_audio(model, audio) if audio else ())
    for count, (name, nbest) in enumerate(found, 1):
        if isinstance(nbest, UserError):
            yield name, nbest
            continue
        entry = result_entry(by_id[name], [(h.tokens, h.score) for h in nbest], model.vocabulary)
        yield name, Recognised(entry, nbest[0].text if isinstance(nbest[0], Alternative) else None)
        best = " ".join(model.vocabulary.decode(nbest[0].tokens))
        logger.info("%d/%d %s: %s", count, len(by_id), name, best)
    frames, seconds = sum(each.frames for each in utterances), time.perf_counter() - start
    logger.info("%s", DecodingTime(len(by_id), frames, seconds))


def _from_features(
    model: LoadedModel, utterances: Sequence[Utterance]
) -> Iterator[tuple[str, Sequence[Hypothesis]]]:
    """A clip that is too short to encode gets an empty hypothesis."""
    corpus = SpeechCorpus(utterances, model.description.preprocess.without_augmentation())
    left = dict.fromkeys(each.id for each in utterances)
    for indices in model.recognizer.batches([each.frames for each in utterances]):
        with torch.inference_mode():
            found = model.recognizer(batch := corpus.load(indices))
        for name, nbest in zip(batch.ids, found, strict=True):
            del left[name]
            yield name, nbest
    yield from ((name, [Hypothesis([], 0.0)]) for name in left)


def _from_audio(
    model: LoadedModel, audio: Iterable[Audio]
) -> Iterator[tuple[str, Sequence[Alternative] | UserError]]:
    for each, result in recognize(model, audio):
        yield each.name, result if isinstance(result, UserError) else result.transcript.nbest


class _ListedAudio(NamedTuple):
    utterance: Utterance

    @property
    def name(self) -> str:
        return self.utterance.id

    def waveform(self, sample_rate: int) -> list[np.ndarray]:
        assert self.utterance.excerpt
        return [read_excerpt(Path(self.utterance.features), self.utterance.excerpt, sample_rate)]
