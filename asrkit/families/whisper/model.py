"""Whisper as a recogniser: a hybrid model with no CTC, and with a tokeniser of its own."""

import logging
from dataclasses import replace

import torch
from torch import Tensor, nn

from asrkit.data.batch import SpeechBatch
from asrkit.errors import UserError
from asrkit.families.hybrid.model import HybridModel, HybridOptions
from asrkit.families.interface import Alignments
from asrkit.families.whisper.architecture import Architecture, WhisperOptions
from asrkit.families.whisper.decoder import UNKNOWN_LANGUAGE, WhisperDecoder
from asrkit.families.whisper.encoder import WhisperEncoder
from asrkit.families.whisper.search import WhisperSearch
from asrkit.families.whisper.tokens import WhisperVocabulary
from asrkit.models.lora import merge_lora
from asrkit.search.ctc import CtcLogProbs
from asrkit.search.fusion import LanguageModels
from asrkit.search.interface import Search
from asrkit.search.options import DecodeOptions
from asrkit.text.byte_pairs import BytePairs

logger = logging.getLogger(__name__)
_LONGEST_PROMPT = 4  # with the start token
_ROWS_FOR_LANGUAGE = 8


class WhisperModel(HybridModel):
    encoder: WhisperEncoder
    decoder: WhisperDecoder  # type: ignore[assignment]
    vocabulary: WhisperVocabulary
    tokenizer: BytePairs
    needs_vad = True

    def __init__(
        self, architecture: Architecture, vocabulary: WhisperVocabulary, options: WhisperOptions
    ) -> None:
        suppressed = (*architecture.suppress_tokens, *architecture.begin_suppress_tokens)
        if max(suppressed, default=0) >= len(vocabulary):
            raise UserError("Whisper's suppress_tokens are not all in its vocabulary")
        encoder = WhisperEncoder(architecture, options)
        super().__init__(encoder, vocabulary, HybridOptions(mtlalpha=0))
        self.decoder = WhisperDecoder(architecture, vocabulary, encoder.pads_to_longest)
        self.architecture = architecture
        self.prefers_bfloat16 = options.true_length  # as it is, it gives transformers' very words
        self.tokenizer = BytePairs(vocabulary.text_tokens)
        self.max_tokens = architecture.max_target_positions - _LONGEST_PROMPT
        self._language = self._token_of(options.language)

    def search(
        self,
        options: DecodeOptions,
        lms: LanguageModels = LanguageModels(),
        *,
        timed: bool = False,
        ctc_bias: CtcLogProbs | None = None,
    ) -> Search:
        if any(lms._replace(hot_words=None)):
            raise UserError("Whisper takes no language model", cure="Leave it out.")
        if options.search == "greedy":
            options = replace(options, beam_size=1)
        language = self._token_of(options.language)
        return WhisperSearch(
            self.decoder, self.architecture, options, language, timed, lms.of_words(options)
        )

    @property
    def detects_language(self) -> bool:
        return int(self.decoder.language) == UNKNOWN_LANGUAGE

    @torch.no_grad()
    def detect_language(self, features: Tensor, lengths: Tensor) -> str:
        lengths = lengths.clamp(max=self.encoder.longest_input)
        # Padded, since that is how it learnt to tell them apart.
        encoded = self.encoder.encode(features[:, : lengths.max()], lengths, padded=True)
        log_probs = self.decoder.language_log_probs(self.decoder.listen(encoded, padded=True))
        return [*self.vocabulary.languages][int(log_probs.exp().sum(dim=0).argmax())]

    def adapt_to(self, batch: SpeechBatch) -> None:
        token = self._language
        if not token and self.detects_language:
            batch = batch.to(self.decoder.language.device, self.encoder.conv1.weight.dtype)
            rows = slice(_ROWS_FOR_LANGUAGE)
            heard = self.detect_language(batch.features[rows], batch.feature_lengths[rows])
            logger.info("the speech is taken to be in '%s'. If it is not, give --language", heard)
            token = self._token_of(heard)
        elif not token:
            own = self.vocabulary.language_of(int(self.decoder.language))
            logger.info("the model is for '%s'. If the speech is not, give --language", own)
        if token:
            self.decoder.language.fill_(token)

    def merge_adapters(self) -> None:
        merge_lora(self)

    def use_bfloat16(self) -> None:
        for part in (self.encoder.layers, self.encoder.layer_norm, self.decoder):
            part.bfloat16()

    def exportable(self) -> nn.Module:
        raise UserError("Whisper has no CTC head to export", cure="Give --format transformers.")

    def alignments(self, utterance: SpeechBatch) -> Alignments:
        encoded = self.encoder(utterance.features, utterance.feature_lengths)
        inputs, _ = utterance.inputs_and_targets(self.vocabulary.start, self.vocabulary.end)
        return Alignments(self.decoder.source_attention(inputs, encoded)[:, 0])

    def _token_of(self, language: str | None) -> int | None:
        is_multilingual = self.architecture.is_multilingual
        language = language or (None if is_multilingual else "en")
        return self.vocabulary.language_token(language, is_multilingual) if language else None
