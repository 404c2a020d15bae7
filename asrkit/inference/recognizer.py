"""A trained model, a search and perhaps a language model: from features to tokens."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch

from asrkit.config import option
from asrkit.data.batch import SpeechBatch
from asrkit.data.corpus import SpeechCorpus
from asrkit.errors import UserError
from asrkit.formats.data_json import Utterance
from asrkit.formats.vocabulary import Vocabulary
from asrkit.models.asr import AsrModel
from asrkit.models.encoder import Encoded
from asrkit.models.lm import LanguageModel
from asrkit.search.beam import BeamOptions, BeamSearch, Hypothesis
from asrkit.search.ctc import CtcPrefixScorer, best_paths
from asrkit.search.scorers import DecoderScorer, LmScorer, Scorer
from asrkit.weights.description import FILE_NAME, AsrDescription, LmDescription
from asrkit.weights.files import load_into

logger = logging.getLogger(__name__)
_NOTHING = Hypothesis([], -1e10)  # JSON has no infinity


@dataclass(frozen=True)
class DecodeOptions(BeamOptions):
    """Search. A step scores (1 - ctc-weight) x attention + ctc-weight x CTC + lm-weight x LM"""

    search: Literal["beam", "greedy"] = option("beam", "greedy takes CTC's best path, and no LM.")
    ctc_weight: float = option(0.0, "CTC's share of the score.", at_least=0, at_most=1)
    lm_weight: float = option(0.1, "The language model's weight.", at_least=0)
    batchsize: int = option(1, "Utterances decoded together. It changes no result.", at_least=0)


def load_asr(path: Path, description_path: Path | None = None) -> tuple[AsrModel, AsrDescription]:
    description = AsrDescription.read(description_path or path.with_name(FILE_NAME))
    model = AsrModel(description.input_size, len(description.vocabulary), description.options)
    load_into(model, path)
    return model.eval(), description


def load_lm(
    path: Path, vocabulary: Vocabulary, description_path: Path | None = None
) -> LanguageModel:
    description = LmDescription.read(description_path or path.with_name(FILE_NAME))
    if description.vocabulary.tokens != vocabulary.tokens:
        cure = "Train the language model with the recogniser's dictionary."
        raise UserError("its tokens are not the recogniser's", where=path, cure=cure)
    lm = description.options.build(len(vocabulary))
    load_into(lm, path)
    return lm.eval()


class Recognizer:
    def __init__(
        self,
        model: AsrModel,
        vocabulary: Vocabulary,
        options: DecodeOptions,
        lm: LanguageModel | None = None,
    ) -> None:
        if options.search == "greedy" and model.ctc is None:
            raise UserError(
                "greedy search needs CTC, which this model lacks", cure="Use --search beam."
            )
        self.model = model
        self.vocabulary = vocabulary
        self.options = options
        self._search = self._greedy if options.search == "greedy" else self._beam_search(lm)

    @torch.inference_mode()
    def __call__(self, batch: SpeechBatch) -> list[list[Hypothesis]]:
        """Return each utterance's best hypotheses. Each must be long enough for the encoder."""
        weight = next(self.model.parameters())
        batch = batch.to(weight.device, weight.dtype)
        found = self._search(self.model.encoder(batch.features, batch.feature_lengths))
        for name, hypotheses in zip(batch.ids, found, strict=True):
            if not hypotheses:
                logger.warning(
                    "%s: no hypothesis is possible; see its features and minlenratio", name
                )
        return [hypotheses or [_NOTHING] for hypotheses in found]

    def decode(self, corpus: SpeechCorpus) -> Iterator[tuple[Utterance, list[Hypothesis]]]:
        """Decode a corpus, longest first. A clip too short to encode gets an empty hypothesis."""
        utterances = corpus.utterances
        lengths = self.model.encoder.output_lengths(torch.tensor([u.frames for u in utterances]))
        order = lengths.argsort(descending=True, stable=True)
        for chunk in order[lengths[order] > 0].split(max(self.options.batchsize, 1)):
            if indices := chunk.tolist():
                found = self(corpus.load(indices))
                yield from zip((utterances[index] for index in indices), found, strict=True)
        for index in order[lengths[order] == 0].tolist():
            yield utterances[index], [Hypothesis([], 0.0)]

    def _greedy(self, encoded: Encoded) -> list[list[Hypothesis]]:
        assert self.model.ctc is not None
        log_probs = self.model.ctc(encoded.frames)
        scores = (log_probs.amax(dim=-1) * encoded.padding.valid).sum(dim=1).tolist()
        paths = best_paths(log_probs, encoded.lengths, self.vocabulary.blank)
        return [[Hypothesis(*found)] for found in zip(paths, scores, strict=True)]

    def _beam_search(self, lm: LanguageModel | None) -> BeamSearch:
        model, blank, end = self.model, self.vocabulary.blank, self.vocabulary.end
        ctc_weight = (
            self.options.ctc_weight if model.ctc and model.decoder else float(bool(model.ctc))
        )
        if ctc_weight != self.options.ctc_weight:
            logger.warning("this model has one branch, so ctc-weight is %g", ctc_weight)
        scorers: list[tuple[float, Scorer[Any]]] = []
        if model.decoder:
            scorers.append((1 - ctc_weight, DecoderScorer(model.decoder)))
        if model.ctc:
            scorers.append((ctc_weight, CtcPrefixScorer(model.ctc, blank, end)))
        if lm:
            scorers.append((self.options.lm_weight, LmScorer(lm)))
        return BeamSearch([pair for pair in scorers if pair[0] > 0], blank, end, self.options)
