"""Recognising the utterances of a data.json, into ESPnet1's result file."""

import logging
import time
from pathlib import Path

from asrkit.app.trained_model import ModelOptions
from asrkit.errors import UserError
from asrkit.formats.data_json import require_labels, result_entry, write_entries
from asrkit.formats.decoding_time import DecodingTime
from asrkit.inference.lm_files import LmFiles
from asrkit.inference.recognizer import Recognizer
from asrkit.machine.threads import yielding_when_busy
from asrkit.search.options import DecodeOptions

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
