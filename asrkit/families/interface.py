"""What the rest of asrkit asks of a kind of recogniser. Nothing else knows one from another."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from torch import Tensor, nn

from asrkit.config import Settings, to_dict
from asrkit.data.batch import SpeechBatch
from asrkit.errors import UserError
from asrkit.families.hub_source import ModelSource
from asrkit.formats.vocabulary import Vocabulary
from asrkit.models.encoders.interface import Encoder, InputSpec
from asrkit.models.size import build_within_limits
from asrkit.models.transducer import JointNetwork
from asrkit.search.ctc import CtcLogProbs
from asrkit.search.fusion import LanguageModels
from asrkit.search.interface import Decoding, Search
from asrkit.search.options import DecodeOptions
from asrkit.search.sampling import Sampler
from asrkit.text.tokenizers import Tokenizer
from asrkit.training.objective import Objective

ModelConfig = dict[str, Any]  # the keys of model.json from which a family builds its network
SamplerName = Literal["auto", "ctc", "attention", "nbest"]


class Alignments(NamedTuple):
    """Of one utterance, for plots."""

    attention: Tensor | None = None  # (layers, heads, tokens, frames)
    ctc: Tensor | None = None  # (frames, vocabulary) probabilities


class AsrModel(nn.Module, ABC):
    """An encoder, and a family's own heads. It must search; what else it cannot do is refused."""

    has_ctc = False
    needs_vad = False  # in any sound, so that it must be given nothing but speech
    prefers_bfloat16 = False  # for decoding
    max_tokens: int | None = None  # in a transcript
    tokenizer: Tokenizer | None = None  # its own, in place of the one that made data.json

    def __init__(self, encoder: Encoder, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.encoder = encoder
        self.vocabulary = vocabulary

    @property
    def input_spec(self) -> InputSpec:
        return self.encoder.input_spec

    @property
    def stored_module(self) -> nn.Module:
        """The module whose state dict the files of weights hold."""
        return self

    @abstractmethod
    def search(
        self,
        options: DecodeOptions,
        lms: LanguageModels = LanguageModels(),
        *,
        timed: bool = False,
        ctc_bias: CtcLogProbs | None = None,
    ) -> Search:
        """`timed` asks for timestamps. `ctc_bias` changes any CTC scores before they are used."""

    def live_search(self, options: DecodeOptions, lms: LanguageModels) -> Callable[[], Decoding]:
        """What starts the search of an utterance whose frames are yet to come."""
        raise UserError("this model cannot decode live speech")

    def transducer_parts(self) -> tuple[nn.Module, JointNetwork] | None:
        """The predictor and the joint network, for export."""
        return None

    def ctc_log_probs(self, frames: Tensor) -> Tensor:
        """For forced alignment and for teachers, if the model `has_ctc`."""
        raise UserError("this needs CTC, which the model lacks")

    def sampler(self, name: SamplerName) -> Sampler:
        """What draws transcripts for the policy loss."""
        raise UserError("this model cannot sample transcripts")

    def exportable(self) -> nn.Module:
        """A module from features and their lengths to log-probabilities and their lengths."""
        raise UserError("this model cannot be exported")

    def alignments(self, utterance: SpeechBatch) -> Alignments:
        return Alignments()

    @property
    def detects_language(self) -> bool:
        return False

    def detect_language(self, features: Tensor, lengths: Tensor) -> str:
        """The likeliest for all these rows, if the model `detects_language`."""
        raise UserError("this model cannot tell languages apart")

    def merge_adapters(self) -> None:
        """After training, fold what LoRA learnt into the weights."""

    def use_bfloat16(self) -> None:
        """For decoding."""
        self.encoder.use_bfloat16()


class Family(ABC):
    """What `--model-module` chooses."""

    name: str
    options: Sequence[type]  # classes of options, which join those of asr-train
    objective: type[Objective]  # unless another is chosen; built as `objective(task, options)`

    takes_waveforms = False  # and not features
    has_own_tokens = False  # so that the dictionary, and a language model over it, play no part
    suits_long_utterances = False  # longer than those that it was trained on here
    is_self_contained = False  # its own flags and loss leave no objective or features to choose
    tolerates: Collection[str] = ()  # options that it ignores, for a warning in place of an error

    @abstractmethod
    def build(self, config: ModelConfig, input_size: int, vocabulary: Vocabulary) -> AsrModel:
        """A network that weights can be loaded into. This reads no file and no network."""

    def start(
        self, settings: Settings, input_size: int, vocabulary: Vocabulary
    ) -> tuple[AsrModel, ModelConfig]:
        """The model that training starts from, and what will build it again."""
        config = to_dict(*map(settings.get, self.options))
        return build_within_limits(lambda: self.build(config, input_size, vocabulary)), config

    def recognizes_untrained(self, settings: Settings) -> bool:
        """Whether a teacher can start from the model that `start` gives."""
        return False

    def read_config(self, arguments: Mapping[str, Any], where: object) -> ModelConfig:
        """Take and check its own part of a model.json."""
        return to_dict(*map(Settings.from_stored(arguments, where).get, self.options))

    def portable(self, config: ModelConfig) -> ModelConfig:
        """For a packed model: without the paths of the machine that trained it."""
        return config

    def vocabulary(self, tokens: Sequence[str]) -> Vocabulary:
        """Say which tokens are the blank, the start and the end."""
        return Vocabulary(tokens)

    def write_transformers(self, model: AsrModel, directory: Path) -> None:
        raise UserError(f"a model of the family '{self.name}' cannot be written for transformers")


class HubModel(NamedTuple):
    """A finished model in transformers' format, and the decoding options that suit it."""

    family: Family
    model: AsrModel
    config: ModelConfig
    decoding: Mapping[str, Any]


class HubFamily(Family):
    """One whose models are pretrained, and come in transformers' format."""

    model_types: Collection[str]  # as config.json has them
    takes_waveforms = True

    @abstractmethod
    def open(self, name: str) -> HubModel:
        """A finished model, as it is."""

    def recognizes_untrained(self, settings: Settings) -> bool:
        return True

    def learning_rate(self, source: ModelSource) -> float | None:
        """For fine-tuning, where the model's size decides it."""
        return None

    def require_supported(self, source: ModelSource) -> None:
        """Refuse what its config alone shows cannot be fine-tuned."""

    def letters_to_keep(self, name: str, tokens: Collection[str]) -> set[str]:
        """What a dictionary should hold beside these tokens, for fine-tuning that model."""
        return set()
