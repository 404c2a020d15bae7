"""Recognise the utterances of a data.json, into ESPnet1's result file. This is asr_recog.py.

Stored features are decoded whole. Entries that list audio are recognised as by `asrkit transcribe`.
"""

import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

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
from asrkit.inference.recordings import Audio, alternative_of, recognize
from asrkit.machine.threads import yielding_when_busy
from asrkit.provenance.ledger import Ledger
from asrkit.search.options import ESPNET_SEARCH_KEYS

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
INERT = ("debugmode", "seed", "word-dict", *ESPNET_SEARCH_KEYS)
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
        entries[name], _ = result
    write_entries(arguments.result_label, entries)


def recognize_entries(
    model: LoadedModel, utterances: Sequence[Utterance], path: Path, audio: Sequence[Audio] = ()
) -> Iterator[tuple[str, tuple[dict[str, Any], str] | UserError]]:
    """Yield each utterance's entry in the result file, and its text.

    They are of the data.json at `path`. Any `audio` is recognised in place of what that lists.
    """
    by_id = {each.id: each for each in in_own_tokens(utterances, model.network)}
    if not model.network.tokenizer:
        require_labels((each for each in utterances if each.transcript), model.vocabulary, path)
    stored = [] if audio else [each for each in utterances if not each.excerpt]
    require_dimension(stored, model.description.input_size, path)
    audio = audio or [Audio(u.id, partial(_samples_of, u)) for u in utterances if u.excerpt]
    start = time.perf_counter()
    for count, (name, nbest) in enumerate(_nbest_lists(model, stored, audio), 1):
        if isinstance(nbest, UserError):
            yield name, nbest
            continue
        entry = result_entry(by_id[name], [(h.tokens, h.score) for h in nbest], model.vocabulary)
        yield name, (entry, nbest[0].text)
        best = " ".join(model.vocabulary.decode(nbest[0].tokens))
        logger.info("%d/%d %s: %s", count, len(by_id), name, best)
    frames, seconds = sum(each.frames for each in utterances), time.perf_counter() - start
    logger.info("%s", DecodingTime(len(by_id), frames, seconds))


def _nbest_lists(
    model: LoadedModel, stored: Sequence[Utterance], audio: Sequence[Audio]
) -> Iterator[tuple[str, Sequence[Alternative] | UserError]]:
    corpus = SpeechCorpus(stored, model.description.preprocess.without_augmentation())
    too_short = {each.id for each in stored}
    for indices in model.recognizer.batches([each.frames for each in stored]):
        found = model.recognizer(batch := corpus.load(indices))
        too_short.difference_update(batch.ids)
        for name, nbest in zip(batch.ids, found, strict=True):
            yield name, [alternative_of(model, [hypothesis]) for hypothesis in nbest]
    yield from ((name, [alternative_of(model, [])]) for name in sorted(too_short))
    for each, result in recognize(model, audio) if audio else ():
        yield each.name, result if isinstance(result, UserError) else result.transcript.nbest


def _samples_of(utterance: Utterance, sample_rate: int) -> list[np.ndarray]:
    assert utterance.excerpt
    return [read_excerpt(Path(utterance.features), utterance.excerpt, sample_rate)]
