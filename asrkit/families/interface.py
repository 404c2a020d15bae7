"""What the rest of asrkit asks of a recogniser, and of the family that builds it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn

from asrkit.config import Settings, to_dict
from asrkit.data.batch import SpeechBatch, TextBatch, pad_tokens
from asrkit.data.window_plan import WindowLimits
from asrkit.errors import UserError
from asrkit.families.heads.attention import AttentionHead
from asrkit.families.heads.interface import Head, SamplerName
from asrkit.families.heads.transducer import TransducerHead
from asrkit.families.hub_source import ModelSource
from asrkit.formats.vocabulary import BLANK, END, Vocabulary
from asrkit.models.ctc import CtcLayer
from asrkit.models.encoders.interface import Encoder, InputSpec
from asrkit.models.initialization import admin_profiling, uses_admin
from asrkit.models.int8 import use_int8
from asrkit.models.padding import Encoded
from asrkit.models.size import build_within_limits
from asrkit.search.ctc import CtcLogProbs
from asrkit.search.fusion import LanguageModels
from asrkit.search.hot_word_guard import GuardedDecoding, GuardedSearch
from asrkit.search.hot_words import HotWords
from asrkit.search.interface import Decoding, Search
from asrkit.search.options import DecodeOptions
from asrkit.search.sampling import CtcNbest, CtcSampler, DecoderSampler, Sampler
from asrkit.search.scorers import Decoder
from asrkit.text.tokenizers import Tokenizer

ModelConfig = dict[str, Any]  # the keys of model.json from which a family builds its network
WhisperFormat = Literal["ctranslate2", "ggml", "transformers"]


class Exported(NamedTuple):
    """A model in another runtime's format."""

    path: Path
    language: str | None  # as its user named it; None if the model is for any
    code: str | None  # of Whisper's token for that language, which is what runtimes know
    has_timestamps: bool = True  # among its tokens; a runtime needs them to pass its first window
    is_for_other_language: bool = False  # than the one that it was fine-tuned on


class Alignments(NamedTuple):
    """One utterance's attention weights and CTC posteriors, for plots."""

    attention: Tensor | None = None  # (layers, heads, tokens, frames)
    ctc: Tensor | None = None  # (frames, vocabulary) probabilities


class AsrModel(nn.Module):
    """An encoder and its heads, of which the last leads the search."""

    ctc: CtcLayer | None
    decoder: nn.Module | None  # the attention decoder
    tokenizer: Tokenizer | None = None  # its own, in place of the one that made data.json
    max_tokens: int | None = None  # in a transcript
    window_limits: WindowLimits | None = None  # if it is trained on joined utterances

    def __init__(
        self, encoder: Encoder, vocabulary: Vocabulary, heads: Sequence[Head] = ()
    ) -> None:
        super().__init__()
        self.encoder, self.vocabulary, self.heads = encoder, vocabulary, heads
        self.ctc = self.decoder = None
        for head in heads:
            for name, network in head.networks.items():
                setattr(self, name, network)

    @property
    def input_spec(self) -> InputSpec:
        """The encoder's, except that a decoder learns the lengths that it is trained on."""
        spec = self.encoder.input_spec
        has_decoder = self.attention or self.transducer
        return replace(spec, suits_long_utterances=False) if has_decoder else spec

    @property
    def has_ctc(self) -> bool:
        return self.ctc is not None

    @property
    def attention(self) -> AttentionHead | None:
        return next((head for head in self.heads if isinstance(head, AttentionHead)), None)

    @property
    def transducer(self) -> TransducerHead | None:
        return next((head for head in self.heads if isinstance(head, TransducerHead)), None)

    @property
    def stored_module(self) -> nn.Module:
        """The module whose state dict the files of weights hold."""
        return self

    def search(
        self,
        options: DecodeOptions,
        lms: LanguageModels = LanguageModels(),
        *,
        timed: bool = False,
        ctc_bias: CtcLogProbs | None = None,
    ) -> Search:
        """Build a search. `timed` asks for timestamps, and `ctc_bias` changes CTC's scores."""
        self._require_able_to(options)
        search = self._search(options, lms, timed, ctc_bias)
        if not (lms.hot_words and options.hot_word_weight):
            return search
        if len(self.heads) == 1:  # any other weight has been warned of by now
            options = replace(options, ctc_weight=float(self.has_ctc))

        def search_with(hot_words: HotWords | None) -> Search:
            return self._search(options, lms._replace(hot_words=hot_words), timed, ctc_bias)

        narrow = replace(options, search="beam", beam_size=1, nbest=1)
        if self.heads and not self.attention:
            narrow = replace(narrow, search="greedy")
        greedy = self._search(narrow, LanguageModels(), False, ctc_bias)
        return GuardedSearch(search, search_with, greedy, lms.hot_words, options.hot_word_weight)

    def search_bytes(self, options: DecodeOptions) -> int:
        """Return what a search holds for each input, if all are padded to the same length."""
        return 1

    def _require_able_to(self, options: DecodeOptions) -> None:
        if options.task == "translate":
            raise UserError("only Whisper translates", cure="Leave out --task, or use a Whisper.")
        if options.prompt:
            cure = "For names and terms, any model takes --hot-words."
            raise UserError("only Whisper takes a prompt", cure=cure)

    def _search(
        self, options: DecodeOptions, lms: LanguageModels, timed: bool, ctc_bias: CtcLogProbs | None
    ) -> Search:
        def ctc(frames: Tensor) -> Tensor:
            log_probs = self.ctc_log_probs(frames)
            return ctc_bias(log_probs) if ctc_bias else log_probs

        return self._last_head("search").search(ctc if self.ctc else None, options, lms, timed)

    def live_search(self, options: DecodeOptions, lms: LanguageModels) -> Callable[[], Decoding]:
        """Return what starts the search of an utterance whose frames are yet to come."""
        head = self._last_head("decode live speech")
        start = head.live_search(self.ctc, options, lms)
        if not (lms.hot_words and options.hot_word_weight):
            return start

        def start_with(hot_words: HotWords | None) -> Decoding:
            return head.live_search(self.ctc, options, lms._replace(hot_words=hot_words))()

        greedy = head.live_search(self.ctc, replace(options, search="greedy"), LanguageModels())
        return partial(GuardedDecoding, start_with, greedy, lms.hot_words, options.hot_word_weight)

    def ctc_log_probs(self, frames: Tensor) -> Tensor:
        """Map (batch, frames, width) to CTC's (batch, frames, vocabulary) log-probabilities."""
        if self.ctc is None:
            cause = "CTC's log-probabilities are asked for, and the model has no CTC head"
            raise UserError(cause, cure="Use Parakeet, or a model with mtlalpha above 0.")
        return self.ctc(frames)

    def log_probs_of(self, encoded: Encoded, transcripts: Sequence[Sequence[int]]) -> Tensor:
        """Score one transcript for each utterance by the last head, as (batch,), with gradients."""
        tokens, lengths = pad_tokens(transcripts)
        tokens = tokens.to(encoded.frames.device, non_blocking=True)
        text = TextBatch(ids=[""] * len(lengths), tokens=tokens, token_lengths=lengths)
        return self._last_head("score transcripts").log_probs(text, encoded)

    def sampler(self, name: SamplerName) -> Sampler:
        """Return what draws transcripts for the policy loss."""
        vocabulary = self.vocabulary
        if self.ctc and name == "nbest":
            return CtcNbest(self.ctc, vocabulary)
        if self.ctc and name != "attention":
            return CtcSampler(self.ctc, vocabulary.blank)
        if isinstance(self.decoder, Decoder) and name in ("auto", "attention"):
            return DecoderSampler(self.decoder, vocabulary.start, vocabulary.end)
        raise UserError(f"cycle-sampler is {name}, and at this mtlalpha the model has none")

    def exportable(self) -> "WithHead":
        """Return a module from features and their lengths to CTC's output and its lengths."""
        if self.ctc is not None:
            return WithHead(self.encoder, self.ctc)
        if self.transducer:
            cause = "only a transducer's CTC branch can be one ONNX file, and this has none"
            raise UserError(cause, cure="Give --format sherpa-onnx.")
        if self.attention:
            cure = "Train with mtlalpha above 0."
            raise UserError("this model has no CTC head to export", cure=cure)
        raise UserError("this model cannot be exported")

    def alignments(self, utterance: SpeechBatch) -> Alignments:
        if not (self.attention or self.ctc):
            return Alignments()
        encoded = self.encoder(utterance.features, utterance.feature_lengths)
        return Alignments(
            self.attention.source_attention(utterance, encoded)[:, 0] if self.attention else None,
            self.ctc(encoded.frames)[0].exp() if self.ctc else None,
        )

    def adapt_to(self, batch: SpeechBatch) -> None:
        """Take from the first batch of training what the options left open: Admin's weights."""
        if not uses_admin(self):
            return
        lengths = self.encoder.output_lengths(batch.feature_lengths)
        with admin_profiling(self.encoder, torch.arange(int(lengths.max())) < lengths[:, None]):
            encoded = self.encoder(batch.features, batch.feature_lengths)
        if head := self.attention:
            _, targets = batch.inputs_and_targets(self.vocabulary.start, self.vocabulary.end)
            with admin_profiling(head.decoder, targets >= 0):
                head.teacher_forced(batch, encoded)

    @property
    def detects_language(self) -> bool:
        return False

    def choose_language(self, clips: Iterable[Tensor]) -> None:
        """Settle the language before training. It reads only as many inputs as it needs."""

    def merge_adapters(self) -> None:
        """Fold what LoRA learnt into the weights, after training."""

    def use_bfloat16(self) -> None:
        """Decode in bfloat16 from now on."""
        self.encoder.use_bfloat16()

    def use_int8(self, dtype: torch.dtype) -> None:
        """Multiply by the wide matrices in int8 from now on. `dtype` is that of all the rest."""
        use_int8(self.encoder, dtype)

    def _last_head(self, purpose: str) -> Head:
        if not self.heads:
            raise UserError(f"this model cannot {purpose}")
        return self.heads[-1]


class WithHead(nn.Module):
    """An encoder and one layer on its frames, from tensors to tensors, for export."""

    def __init__(self, encoder: Encoder, head: nn.Module) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head

    def forward(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        encoded = self.encoder(features, lengths)
        return self.head(encoded.frames), encoded.lengths


class Family(ABC):
    """A kind of model, which `--model-module` chooses: its options, and how it is built."""

    name: str
    options: Sequence[type]  # classes of options, which join those of asr-train
    objective: type | None = None  # for a user's model without heads; built as `objective(task)`

    takes_waveforms = False  # as `InputSpec` will say, but before a model is built
    is_self_contained = False  # an ESPnet1 class, whose own flags and loss leave nothing to choose

    def chosen_options(self, settings: Settings) -> Sequence[type]:
        """Return its classes of options, for the heads that these settings choose."""
        return self.options

    def inherited(self, settings: Settings, snapshot: Path | None) -> Settings:
        """Return the defaults that follow from the weights which a run starts or resumes from."""
        return Settings()

    @abstractmethod
    def build(self, config: ModelConfig, input_size: int, vocabulary: Vocabulary) -> AsrModel:
        """Build a model that weights can be loaded into, with no file or download."""

    def start(
        self, settings: Settings, input_size: int, vocabulary: Vocabulary
    ) -> tuple[AsrModel, ModelConfig]:
        """Return the model that training starts from, and the config that builds it again."""
        config = self._config(settings)
        return build_within_limits(lambda: self.build(config, input_size, vocabulary)), config

    def recognizes_untrained(self, settings: Settings) -> bool:
        """Tell whether a teacher can start from the model that `start` gives."""
        return False

    def read_config(self, arguments: Mapping[str, Any], where: object) -> ModelConfig:
        """Take and check its own part of a model.json."""
        return self._config(Settings.from_stored(arguments, where))

    def portable(self, config: ModelConfig) -> ModelConfig:
        """Return the config of a packed model, without paths of the machine that trained it."""
        return config

    def vocabulary(self, tokens: Sequence[str]) -> Vocabulary:
        """Find the special tokens among a stored model's. ESPnet1's are the first and the last."""
        ids = {token: index for index, token in enumerate(tokens)}
        blank, end = tokens.index(BLANK) if BLANK in ids else 0, ids.get(END, -1)
        return Vocabulary(tokens, blank=blank, start=end, end=end)

    def export(
        self, model: AsrModel, kind: WhisperFormat, folder: Path, language: str | None, int8: bool
    ) -> Exported:
        """Write a Whisper into an empty folder, with `language` as its own if that is given."""
        cause = f"the {kind} format is for Whisper, and this model's family is '{self.name}'"
        raise UserError(cause, cure="Give --format onnx or sherpa-onnx.")

    def _config(self, settings: Settings) -> ModelConfig:
        return to_dict(*map(settings.get, self.chosen_options(settings)))


class HubModel(NamedTuple):
    """A model in transformers' format, perhaps in 16 bits, and the decoding options for it."""

    family: Family
    model: AsrModel
    config: ModelConfig
    decoding: Mapping[str, Any]


class HubFamily(Family):
    """A family of pretrained models, which come in transformers' or ESPnet2's format."""

    model_types: Collection[str]  # as config.json has them
    takes_waveforms = True
    has_own_tokens = False  # so that the dictionary, and a language model over it, play no part
    has_decoder = False  # a pretrained one, which alone is trained and searched
    keeps_hybrid_heads = False  # CTC and a decoder, with the shares of the loss that they had

    @abstractmethod
    def open(self, name: str, language: str | None = None) -> HubModel:
        """Load a model for recognition as it is. The language may choose among its weights."""

    def portable(self, config: ModelConfig) -> ModelConfig:
        source = Path(config["pretrained_model"])
        return config | ({"pretrained_model": source.name} if source.is_absolute() else {})

    def learning_rate(self, source: ModelSource) -> float | None:
        """Return a rate for fine-tuning, where the model's size decides it."""
        return None

    def require_supported(self, source: ModelSource) -> None:
        """Refuse what its config alone shows cannot be fine-tuned."""

    def require_tunable(self, source: ModelSource, language: str) -> None:
        """Refuse a language that the model cannot be fine-tuned on."""

    def knows(self, source: ModelSource, language: str) -> bool:
        """Tell whether the model, as it is, can be asked for a language."""
        return True

    def letters_to_keep(self, name: str, tokens: Collection[str]) -> set[str]:
        """Return what a dictionary should hold beside these tokens, for fine-tuning that model."""
        return set()

    def keeps_own_tokens(self, name: str, tokens: Collection[str]) -> bool:
        """Tell whether fine-tuning on a dictionary of these tokens would use the model's own."""
        return self.has_own_tokens
