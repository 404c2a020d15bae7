"""Telling whether Whisper knows the language of a training set, by trying it on a little."""

import math
from pathlib import Path

import torch

from asrkit.commands.inference.speech_inputs import utterance_inputs
from asrkit.config import Settings
from asrkit.errors import UserError
from asrkit.families.hub_source import ModelSource
from asrkit.families.registry import hub_family
from asrkit.files import read_text, write_text
from asrkit.formats.datadir import DataDir
from asrkit.formats.partition import spread
from asrkit.formats.spacing import leading_unit
from asrkit.inference.loading import load_model
from asrkit.inference.recordings import recognize
from asrkit.provenance.file_digests import of_words
from asrkit.scoring.score import align_all
from asrkit.text.normalize import without_marks

_UTTERANCES = 16
_UNKNOWN = 0.8  # of the words are wrong. Strong accents and children give about half of that


def is_new_language(name: str, language: str | None, data: DataDir, cache: Path) -> bool:
    """A token is no proof: the small Whispers have one for many languages that they barely know.

    The answer is kept in `cache`, so that it costs time once and cannot change between stages.
    """
    texts = data.transcripts or {}
    sample = data.keep(spread(sorted(texts), min(_UTTERANCES, len(texts))))
    key = of_words([name, language or "", *sample.tables["text"].values()])
    if not (cache.exists() and read_text(cache).startswith(key)):
        write_text(cache, f"{key} {_share_wrong(name, language, sample):.3f}\n")
    return float(read_text(cache).split()[1]) > _UNKNOWN


def _share_wrong(name: str, language: str | None, sample: DataDir) -> float:
    known = language if language and hub_family(name).knows(ModelSource(name), language) else None
    given = Settings.from_stored({"model": name, "language": known, "maxlenratio": 0.3}, name)
    results = recognize(load_model(given, torch.device("cpu")), utterance_inputs(sample, None))
    said = {
        speech.name: without_marks(result.transcript.text)
        for speech, result in results
        if not isinstance(result, UserError)  # which a later stage names
    }
    references = {name: without_marks(sample.tables["text"][name]) for name in said}
    aligned = align_all(references, said, leading_unit(references.values())).values()
    wrong = sum(min(each.errors, len(each.reference)) for each in aligned)
    return wrong / (sum(len(each.reference) for each in aligned) or math.inf)
