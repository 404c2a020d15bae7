"""Recognise the utterances of a data.json, into ESPnet1's result file. This is asr_recog.py."""

import logging
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from asrkit.commands.inference.trained_model import ModelOptions
from asrkit.commands.outputs import Outputs, one_file
from asrkit.commands.steps import (
    Step,
    recognition_step,
)
from asrkit.config import Settings, option
from asrkit.config.unsupported import UnsupportedInDecoding
from asrkit.errors import UserError
from asrkit.formats.data_json import require_labels, result_entry, write_entries
from asrkit.formats.decoding_time import DecodingTime
from asrkit.inference.lm_files import LmFiles
from asrkit.inference.recognizer import Recognizer
from asrkit.machine.threads import yielding_when_busy
from asrkit.provenance.ledger import Ledger
from asrkit.search.options import ESPNET_TRANSDUCER_SEARCH, DecodeOptions

logger = logging.getLogger(__name__)


@yielding_when_busy()
def recognize(
    data_json: Path, result: Path, chosen: ModelOptions, lm_files: LmFiles, options: DecodeOptions
) -> None:
    if options.search == "greedy" and (lm_files.word_ngram or lm_files.word_list):
        raise UserError("greedy search takes no word n-gram or list", cure="Use --search beam.")
    if lm_files.hot_words and (options.search == "greedy" or options.beam_size == 1):
        raise UserError("hot words need a beam search", cure="Give --search beam --beam-size 10.")
    model, description = chosen.load()
    vocabulary = description.vocabulary
    lms = lm_files.load(vocabulary, next(model.parameters()).device)
    corpus = chosen.corpus(data_json, model, description)
    utterances = corpus.utterances
    if not model.tokenizer:
        require_labels((u for u in utterances if u.transcript), vocabulary, data_json)

    entries, start = {}, time.perf_counter()
    for utterance, nbest in Recognizer(model, options, lms).decode(corpus):
        scored = [(hypothesis.tokens, hypothesis.score) for hypothesis in nbest]
        entries[utterance.id] = result_entry(utterance, scored, vocabulary)
        best = " ".join(vocabulary.decode(nbest[0].tokens))
        logger.info("%d/%d %s: %s", len(entries), len(utterances), utterance.id, best)
    seconds = time.perf_counter() - start
    write_entries(result, entries)
    logger.info("%s", DecodingTime(len(entries), sum(u.frames for u in utterances), seconds))


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    recog_json: Path = option(help="The data.json of the utterances to recognise.")
    result_label: Path = option(help="The result file to write.")
    api: Literal["v1", "v2"] = option(
        "v1", "Accepted for ESPnet1's sake. Both are the same search."
    )


OPTIONS = (Arguments, ModelOptions, LmFiles, DecodeOptions, UnsupportedInDecoding)
OUTPUTS: Outputs = {"result_label": one_file}
INERT = ("debugmode", "seed", "word-dict", *ESPNET_TRANSDUCER_SEARCH)
TO_SAVE_MEMORY = "Lower --batchsize or --beam-size, or cut long recordings into segments."


def step(settings: Settings, ledger: Ledger) -> Step:
    options = settings.get(Arguments)
    return recognition_step(options.result_label, options.recog_json, settings, ledger)


def run(settings: Settings) -> None:
    arguments = settings.get(Arguments)
    options = settings.get(ModelOptions), settings.get(LmFiles), settings.get(DecodeOptions)
    recognize(arguments.recog_json, arguments.result_label, *options)
