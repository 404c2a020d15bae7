"""Whisper as a recogniser: its encoder, its decoder as the one head, and its own tokeniser."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import NoReturn

import torch
from torch import Tensor, nn

from asrkit.data.batch import SpeechBatch, TextBatch, WindowBatch, pad
from asrkit.data.window_plan import WindowLimits
from asrkit.errors import UserError
from asrkit.families.heads.attention import AttentionHead
from asrkit.families.heads.interface import LossSetup, Measured, Outputs
from asrkit.families.interface import AsrModel
from asrkit.families.whisper.architecture import Architecture, WhisperOptions
from asrkit.families.whisper.decoder import UNKNOWN_LANGUAGE, WhisperDecoder
from asrkit.families.whisper.encoder import WhisperEncoder
from asrkit.families.whisper.languages import OwnLanguage, windows_of
from asrkit.families.whisper.prompting import PromptedSearch, Steering
from asrkit.families.whisper.search import WhisperSearch
from asrkit.families.whisper.spelling import Spelling
from asrkit.families.whisper.targets import script_of, teacher_forced
from asrkit.families.whisper.tokens import WhisperVocabulary
from asrkit.models.lora import merge_lora
from asrkit.models.padding import Encoded
from asrkit.search.ctc import CtcLogProbs
from asrkit.search.fusion import LanguageModels
from asrkit.search.interface import Search
from asrkit.search.options import DecodeOptions
from asrkit.text.byte_pairs import BytePairs

logger = logging.getLogger(__name__)
_MAX_PROMPT_TOKENS = 4  # with the start token
_WINDOWS_FOR_LANGUAGE = 8  # four minutes of speech


@dataclass(eq=False)
class WhisperHead(AttentionHead):
    """An attention head with a search of its own, which begins with a prompt.

    Any `spelling` has the rest of the loss, which is counted for each of the decoder's tokens.
    """

    decoder: WhisperDecoder
    spelling: Spelling | None = None

    @property
    def networks(self) -> dict[str, nn.Module]:
        return super().networks | ({"spelling": self.spelling} if self.spelling else {})

    def terms(self, setup: LossSetup) -> dict[str, float]:
        return super().terms(setup) | ({"loss_ctc": 1 - self.weight} if self.spelling else {})

    def counts(self, batch: TextBatch, setup: LossSetup) -> dict[str, float]:
        counts = super().counts(batch, setup)
        return counts | ({"loss_ctc": counts["loss_att"]} if self.spelling else {})

    def sums(self, batch: SpeechBatch, outputs: Outputs, setup: LossSetup) -> Measured:
        measured = super().sums(batch, outputs, setup)
        if self.spelling:
            measured.sums["loss_ctc"] = self.spelling.loss(batch, outputs.encoded)
        return measured

    def target_count(self, batch: TextBatch) -> int:
        if isinstance(batch, WindowBatch):
            return sum(script_of(window, self.decoder).target_count for window in batch.windows)
        return super().target_count(batch)

    def teacher_forced(self, text: TextBatch, encoded: Encoded) -> tuple[Tensor, Tensor]:
        if isinstance(text, WindowBatch):
            scripts = [script_of(window, self.decoder) for window in text.windows]
            return teacher_forced(scripts, self.decoder, encoded)
        return super().teacher_forced(text, encoded)

    @cached_property
    def subwords(self) -> BytePairs:
        return BytePairs(self.decoder.vocabulary.text_tokens)

    def search(
        self, ctc: CtcLogProbs | None, options: DecodeOptions, lms: LanguageModels, timed: bool
    ) -> Search:
        if any(lms._replace(hot_words=None)):
            raise UserError("Whisper takes no language model", cure="Leave it out.")
        if options.search == "greedy":
            options = replace(options, beam_size=1, ctc_weight=0)
        language = self.decoder.language_token(options.language)
        steering = Steering.of(options, self.decoder, self.subwords)
        spelling = self.spelling if options.ctc_weight and options.task == "transcribe" else None
        search = WhisperSearch(
            self.decoder, options, language, timed, lms.of_words(options), steering, spelling
        )
        if not steering.previous:
            return search
        unprompted = replace(search, steering=replace(steering, previous=()))
        greedy = replace(unprompted, options=replace(options, beam_size=1), biases=())
        wider = unprompted if options.beam_size > 1 or search.biases else None
        return PromptedSearch(search, greedy, wider, steering.previous[1:], self.decoder.vocabulary)


class WhisperModel(AsrModel):
    encoder: WhisperEncoder
    decoder: WhisperDecoder
    vocabulary: WhisperVocabulary
    tokenizer: BytePairs

    def __init__(
        self, architecture: Architecture, vocabulary: WhisperVocabulary, options: WhisperOptions
    ) -> None:
        suppressed = (*architecture.suppress_tokens, *architecture.begin_suppress_tokens)
        if max(suppressed, default=0) >= len(vocabulary):
            raise UserError("Whisper's suppress_tokens are not all in its vocabulary")
        encoder = WhisperEncoder(architecture, options)
        decoder = WhisperDecoder(architecture, vocabulary, encoder.pads_to_longest)
        share = options.letter_ctc_weight
        spelling = Spelling(encoder.width, vocabulary) if share else None
        head = WhisperHead(vocabulary, 1 - share, decoder, spelling)
        super().__init__(encoder, vocabulary, [head])
        self.tokenizer = head.subwords
        self.max_tokens = architecture.max_target_positions - _MAX_PROMPT_TOKENS
        self.window_limits = WindowLimits(
            frames=2 * architecture.max_source_positions,
            tokens=self.max_tokens,
            is_padded=encoder.pads_to_longest,
            has_timestamps=len(vocabulary) > vocabulary.start + 1,
        )
        decoder.language_name, knows_several = options.language, architecture.is_multilingual
        self._token = options.language and vocabulary.own_token(options.language, knows_several)
        if options.language_token:
            self._token = vocabulary.language_token(options.language_token, knows_several)

    @property
    def language(self) -> OwnLanguage | None:
        """The language that the model is for, or None if it detects one in each recording."""
        if self.detects_language:
            return None
        code = self.vocabulary.language_of(token := int(self.decoder.language))
        return OwnLanguage(self.decoder.language_name or code, code, token)

    @property
    def detects_language(self) -> bool:
        return int(self.decoder.language) == UNKNOWN_LANGUAGE

    @torch.no_grad()
    def detect_language(self, features: Tensor, lengths: Tensor) -> str:
        lengths = lengths.clamp(max=self.encoder.longest_input)
        # Padded, since that is how it learnt to tell them apart.
        encoded = self.encoder.encode(features[:, : lengths.max()], lengths, padded=True)
        context = self.decoder.precompute_cross_attention(encoded, padded=True)
        log_probs = self.decoder.language_log_probs(context)
        return [*self.vocabulary.languages][int(log_probs.exp().sum(dim=0).argmax())]

    def choose_language(self, clips: Iterable[Tensor]) -> None:
        is_open, name = self.detects_language, self.decoder.language_name
        if self._token:
            self.decoder.language.fill_(self._token)
            return
        if is_open:
            windows = windows_of(clips, self.encoder.longest_input)
            speech, lengths = pad([*islice(windows, _WINDOWS_FOR_LANGUAGE)])
            detected = self.detect_language(speech.to(self.encoder.conv1.weight), lengths)
            self.decoder.language.fill_(self.vocabulary.languages[detected])
        code = self.vocabulary.language_of(int(self.decoder.language))
        if name:
            logger.info("Whisper has no token for '%s', which takes that of '%s'", name, code)
        elif is_open:
            logger.info("the speech is taken to be in '%s'. If it is not, give --language", code)
        else:
            logger.info("the model is for '%s'. If the speech is not, give --language", code)

    def _require_able_to(self, options: DecodeOptions) -> None:
        """Its head refuses what this kind of Whisper cannot do."""

    def merge_adapters(self) -> None:
        merge_lora(self)

    def use_bfloat16(self) -> None:
        encoder = self.encoder
        for part in (encoder.conv2, encoder.layers, encoder.layer_norm, self.decoder):
            part.bfloat16()

    def use_int8(self, dtype: torch.dtype) -> None:
        super().use_int8(dtype)
        self.decoder.use_int8(dtype)
        self.encoder.thins_padding = True

    def search_bytes(self, options: DecodeOptions) -> int:
        is_absorbed = options.beam_size == 1 or options.search == "greedy"
        sizes, weight = self.decoder.architecture, self.decoder.layer_norm.weight
        copies = 3 if is_absorbed else 1 + 2 * sizes.decoder_layers  # of the frames
        return copies * sizes.max_source_positions * sizes.d_model * weight.element_size()

    def exportable(self) -> NoReturn:
        cure = "Give --format ctranslate2, ggml or transformers."
        raise UserError("Whisper has no CTC head to export", cure=cure)
