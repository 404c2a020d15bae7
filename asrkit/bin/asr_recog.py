"""Recognise the utterances of a data.json, into ESPnet1's result file. This is asr_recog.py."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from asrkit.app.trained_model import ModelOptions
from asrkit.config import Settings, option
from asrkit.formats.data_json import (
    require_labels,
    result_entry,
    write_entries,
)
from asrkit.inference.fusion import LmFiles
from asrkit.inference.recognizer import DecodeOptions, Recognizer
from asrkit.models.unsupported import UnsupportedInDecoding

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    recog_json: Path = option(help="The utterances.")
    result_label: Path = option(help="The result file to write.")
    api: Literal["v1", "v2"] = option(
        "v1", "Accepted for ESPnet1's sake. Both are the same search."
    )
    model_module: str | None = option(
        None, "The model's class, if that is your own with ESPnet1's ASRInterface."
    )


OPTIONS = (Arguments, ModelOptions, LmFiles, DecodeOptions, UnsupportedInDecoding)
INERT = ("debugmode", "seed", "word-dict")


def run(settings: Settings) -> None:
    arguments, chosen = settings.get(Arguments), settings.get(ModelOptions)
    model, description = chosen.load(arguments.model_module)
    vocabulary = description.vocabulary
    lms = settings.get(LmFiles).load(vocabulary, next(model.parameters()).device)
    corpus = chosen.corpus(arguments.recog_json, model, description)
    utterances = corpus.utterances
    require_labels((u for u in utterances if u.transcript), vocabulary, arguments.recog_json)

    options = settings.get(DecodeOptions)
    if arguments.model_module:
        options = replace(options, batchsize=1)  # the interface takes one utterance
    recognizer = Recognizer(model, vocabulary, options, *lms)
    entries = {}
    for utterance, nbest in recognizer.decode(corpus):
        entries[utterance.id] = result_entry(utterance, nbest, vocabulary)
        best = " ".join(vocabulary.decode(nbest[0].tokens))
        logger.info("%d/%d %s: %s", len(entries), len(utterances), utterance.id, best)
    write_entries(arguments.result_label, entries)
