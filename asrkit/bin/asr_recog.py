"""Recognise the utterances of a data.json, into ESPnet1's result file. This is asr_recog.py."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from asrkit.config import Settings, option
from asrkit.data.corpus import SpeechCorpus
from asrkit.features.preprocess import Preprocess
from asrkit.formats.data_json import (
    read_data_json,
    require_dimension,
    require_labels,
    result_entry,
    write_entries,
)
from asrkit.inference.recognizer import DecodeOptions, Recognizer
from asrkit.runtime import prepare_device
from asrkit.weights.trained import load_asr, load_lm

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    recog_json: Path = option(help="The utterances.")
    result_label: Path = option(help="The result file to write.")
    model: Path = option(help="Weights or a snapshot.")
    part: Literal["model", "teacher"] = option("model", "Which of a snapshot's networks.")
    model_conf: Path | None = option(None, "Its model.json, if that is not beside it.")
    rnnlm: Path | None = option(None, "A language model's weights.")
    rnnlm_conf: Path | None = option(None, "Its model.json, if that is not beside it.")
    preprocess_conf: Path | None = option(None, "Transforms to use instead of the model's own.")
    ngpu: int = option(0, "1 decodes on a GPU.", at_least=0, at_most=1)
    backend: Literal["pytorch"] = option("pytorch", "Accepted because ESPnet1's recipes pass it.")
    api: Literal["v1", "v2"] = option("v1", "Likewise. Both are the same search here.")


OPTIONS = (Arguments, DecodeOptions)
INERT = ("debugmode", "seed")


def run(settings: Settings) -> None:
    arguments = settings.get(Arguments)
    device = prepare_device(0 if arguments.ngpu else None)
    model, description = load_asr(arguments.model, arguments.model_conf, arguments.part)
    vocabulary, lm = description.vocabulary, None
    if arguments.rnnlm:
        lm = load_lm(arguments.rnnlm, vocabulary, arguments.rnnlm_conf).to(device)
    utterances = read_data_json(arguments.recog_json)
    require_dimension(utterances, description.input_size, arguments.recog_json)
    require_labels((u for u in utterances if u.transcript), vocabulary, arguments.recog_json)
    preprocess = description.preprocess
    if arguments.preprocess_conf:
        preprocess = Preprocess.read(arguments.preprocess_conf)

    recognizer = Recognizer(model.to(device), vocabulary, settings.get(DecodeOptions), lm)
    entries = {}
    rate = model.encoder.sample_rate
    corpus = SpeechCorpus(utterances, preprocess.without_augmentation(), sample_rate=rate)
    for utterance, nbest in recognizer.decode(corpus):
        entries[utterance.id] = result_entry(utterance, nbest, vocabulary)
        best = " ".join(vocabulary.decode(nbest[0].tokens))
        logger.info("%d/%d %s: %s", len(entries), len(utterances), utterance.id, best)
    write_entries(arguments.result_label, entries)
