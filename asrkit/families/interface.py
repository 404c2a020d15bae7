"""What the rest of asrkit asks of a kind of recogniser. Nothing else knows one from another."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from torch import Tensor, nn

from asrkit.config import Settings, to_dict
from asrkit.data.batch import SpeechBatch
from asrkit.errors import UserError
from asrkit.formats.vocabulary import Vocabulary
from asrkit.models.encoders.interface import Encoder
from asrkit.models.size import build_within_limits
from asrkit.search.ctc import CtcLogProbs
from asrkit.search.fusion import LanguageModels
from asrkit.search.interface import Search
from asrkit.search.options import DecodeOptions
from asrkit.search.sampling import Sampler
from asrkit.training.objective import Objective

Blueprint = dict[str, Any]  # the keys of model.json from which a family builds its network
SamplerName = Literal["auto", "ctc", "attention"]


class Alignments(NamedTuple):
    """Of one utterance, for plots."""

    attention: Tensor | None = None  # (layers, heads, tokens, frames)
    ctc: Tensor | None = None  # (frames, vocabulary) probabilities


class AsrModel(nn.Module, ABC):
    """An encoder, and a family's own heads. It must search; what else it cannot do is refused."""

    has_ctc = False

    def __init__(self, encoder: Encoder, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.encoder = encoder
        self.vocabulary = vocabulary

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


class Family(ABC):
    """What `--model-module` chooses."""

    name: str
    options: Sequence[type]  # classes of options, which join those of asr-train
    objective: type[Objective]  # unless another is chosen; built as `objective(task, options)`

    takes_waveforms = False  # and not features
    is_pretrained = False  # so that a teacher can start from it, and long utterances suit it
    is_self_contained = False  # its own flags and loss leave no objective or features to choose
    tolerates: Collection[str] = ()  # options that it ignores, for a warning in place of an error

    @abstractmethod
    def build(self, blueprint: Blueprint, input_size: int, vocabulary: Vocabulary) -> AsrModel:
        """A network that weights can be loaded into. This reads no file and no network."""

    def start(
        self, settings: Settings, input_size: int, vocabulary: Vocabulary
    ) -> tuple[AsrModel, Blueprint]:
        """The model that training starts from, and what will build it again."""
        blueprint = to_dict(*map(settings.get, self.options))
        return build_within_limits(lambda: self.build(blueprint, input_size, vocabulary)), blueprint

    def read_blueprint(self, arguments: Mapping[str, Any], where: object) -> Blueprint:
        """Take and check its own part of a model.json."""
        return to_dict(*map(Settings.from_stored(arguments, where).get, self.options))

    def portable(self, blueprint: Blueprint) -> Blueprint:
        """For a packed model: without the paths of the machine that trained it."""
        return blueprint

    def vocabulary(self, tokens: Sequence[str]) -> Vocabulary:
        """Say which tokens are the blank, the start and the end."""
        return Vocabulary(tokens)


class HubModel(NamedTuple):
    """A finished model in transformers' format, and the decoding options that suit it."""

    family: Family
    model: AsrModel
    blueprint: Blueprint
    decoding: Mapping[str, Any]
