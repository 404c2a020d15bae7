"""A trained model, a search and perhaps a language model: from features to tokens."""

import logging
from collections.abc import Iterator

import torch
from torch import Tensor

from asrkit.data.batch import SpeechBatch, pad, pad_matrices
from asrkit.data.corpus import SpeechCorpus
from asrkit.families.interface import AsrModel
from asrkit.features.segmentation import cut_recording, joined
from asrkit.formats.utterances import Utterance
from asrkit.models.padding import Encoded
from asrkit.search.fusion import LanguageModels
from asrkit.search.interface import Hypothesis
from asrkit.search.lookahead import WordLm
from asrkit.search.options import DecodeOptions

logger = logging.getLogger(__name__)
_NOTHING = Hypothesis([], -1e10)  # JSON has no infinity
# What bounds a batch unless batchsize does. Frames are those of the encoder's output.
_BATCH_FRAMES = 2000  # for the encoder's memory
_BATCH_FRAMES_TIMES_BEAM = 20_000  # for the search's
_BATCH_HYPOTHESES = 640
_BATCH_HYPOTHESES_WITH_WORDS = 80  # each holds scores for a word LM's whole list
_LIKE_LENGTH = 0.8  # rows down to this share of the first are encoded with it


class Recognizer:
    def __init__(
        self,
        model: AsrModel,
        options: DecodeOptions,
        lms: LanguageModels = LanguageModels(),
        *,
        timed: bool = False,
    ) -> None:
        self.model = model
        self.options = options
        self.lms, self.is_timed = lms, timed
        if options.chunk_size is not None:
            model.encoder.use_chunks(options.chunk_size)
        self.search = model.search(options, lms, timed=timed)
        has_words = isinstance(lms.neural, WordLm)
        hypotheses = _BATCH_HYPOTHESES_WITH_WORDS if has_words else _BATCH_HYPOTHESES
        self.max_batch_size = options.batchsize or max(hypotheses // options.beam_size, 1)

    @torch.inference_mode()
    def __call__(self, batch: SpeechBatch) -> list[list[Hypothesis]]:
        """Return each utterance's best hypotheses. Each must be long enough for the encoder."""
        weight = next(self.model.parameters())
        batch = batch.to(weight.device, weight.dtype)
        found = self.search(self._encode(batch.features, batch.feature_lengths))
        for name, hypotheses in zip(batch.ids, found, strict=True):
            if not hypotheses:
                logger.warning(
                    "%s: no hypothesis is possible; see its features and minlenratio", name
                )
        return [hypotheses or [_NOTHING] for hypotheses in found]

    def decode(self, corpus: SpeechCorpus) -> Iterator[tuple[Utterance, list[Hypothesis]]]:
        """Decode a corpus, longest first. A clip too short to encode gets an empty hypothesis."""
        utterances = corpus.utterances
        lengths = self.model.encoder.output_lengths(corpus.input_lengths())
        order = lengths.argsort(descending=True, stable=True)
        if most := self.model.encoder.longest_input:
            too_long = corpus.input_lengths()[order] >= most
            for index in order[too_long].tolist():
                yield utterances[index], [self._in_pieces(corpus.load([index]), most)]
            order = order[~too_long]
        if self.options.search == "beam":  # before the encoder spends minutes on it
            for longest in order[:1].tolist():
                self.options.require_searchable(int(lengths[longest]), utterances[longest].id)
        for indices in self._batches(order[lengths[order] > 0].tolist(), lengths.tolist()):
            found = self(corpus.load(indices))
            yield from zip((utterances[index] for index in indices), found, strict=True)
        for index in order[lengths[order] == 0].tolist():
            yield utterances[index], [Hypothesis([], 0.0)]

    @torch.inference_mode()
    def _in_pieces(self, utterance: SpeechBatch, max_samples: int) -> Hypothesis:
        """For a waveform that is longer than the encoder takes."""
        encoder, weight = self.model.encoder, next(self.model.parameters())
        assert encoder.sample_rate
        samples, rate = utterance.features[0, :, 0].numpy(), encoder.sample_rate
        found: list[Hypothesis] = []
        for piece in joined(cut_recording([samples], rate, max_samples / rate), max_samples):
            features, lengths = pad_matrices([piece.samples[:, None]])
            found += self.search(encoder(features.to(weight), lengths))[0][:1]
        return Hypothesis([t for each in found for t in each.tokens], sum(h.score for h in found))

    def _batches(self, longest_first: list[int], lengths: list[int]) -> Iterator[list[int]]:
        frames = min(_BATCH_FRAMES, _BATCH_FRAMES_TIMES_BEAM // self.options.beam_size)
        start = 0
        while start < len(longest_first):
            fitting = max(frames // lengths[longest_first[start]], 1)
            size = self.options.batchsize or min(fitting, self.max_batch_size)
            yield longest_first[start : start + size]
            start += size

    def _encode(self, features: Tensor, lengths: Tensor) -> Encoded:
        """Padding costs the encoder as much as speech does, so much shorter rows go apart."""
        alike = int((lengths >= _LIKE_LENGTH * lengths[0]).cumprod(dim=0).sum())
        if alike == len(lengths):
            return self.model.encoder(features[:, : lengths.max()], lengths)
        parts = [
            self._encode(features[rows], lengths[rows])
            for rows in (slice(alike), slice(alike, None))
        ]
        frames, _ = pad([row for part in parts for row in part.frames])
        return Encoded.of(frames, torch.cat([part.lengths for part in parts]))
