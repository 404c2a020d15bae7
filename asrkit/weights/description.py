"""What rebuilds a language model or a TTS around its weights, in ESPnet1's layout."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asrkit.config import Settings, to_dict
from asrkit.errors import UserError
from asrkit.files import read_json, write_json
from asrkit.formats.vocabulary import BLANK, Vocabulary
from asrkit.models.lm import LmOptions
from asrkit.models.tts.choice import TTS_OPTIONS, TtsChoice, TtsOptions
from asrkit.models.tts.interface import Tts
from asrkit.models.tts.monotonic import MonotonicOptions, MonotonicTts
from asrkit.models.tts.pronouncing import PronouncingTts
from asrkit.models.tts.tacotron2 import Tacotron2
from asrkit.stored import model_json
from asrkit.weights.espnet_arguments import require_pytorch


@dataclass(frozen=True)
class LmDescription:
    vocabulary: Vocabulary
    options: LmOptions

    def write(self, path: Path, settings: dict[str, Any]) -> None:
        ids = {token: index for index, token in enumerate(self.vocabulary.tokens)}
        own = {"char_list_dict": ids, "n_vocab": len(ids)} | model_json.stamp()
        write_json(path, settings | to_dict(self.options) | own)

    @classmethod
    def read(cls, path: Path) -> "LmDescription":
        match read_json(path):
            case {"char_list_dict": dict(ids)} as arguments if BLANK in ids:
                model_json.require_readable(arguments, path)
                model_json.require_known(arguments, (), path)
                require_pytorch(arguments, path)
                options = Settings.from_stored(arguments, path).get(LmOptions)
                if all(isinstance(number, int) for number in ids.values()):
                    return cls(Vocabulary(sorted(ids, key=ids.__getitem__)), options)
        raise UserError("this does not describe a language model", where=path)


@dataclass(frozen=True)
class TtsDescription:
    feature_size: int
    vocabulary: Vocabulary
    voice_size: int
    has_xvectors: bool
    options: TtsOptions
    pronunciations: Sequence[Sequence[str]] = ()  # of each token, if it reads phonemes

    def build(self) -> Tts:
        if self.pronunciations:
            return PronouncingTts(self.pronunciations, self._network)
        return self._network(len(self.vocabulary))

    def _network(self, units: int) -> Tts:
        sizes = self.feature_size, units, self.voice_size
        if isinstance(self.options, MonotonicOptions):
            return MonotonicTts(*sizes, self.options)
        return Tacotron2(*sizes, self.options)

    def require_fit(self, vocabulary: Vocabulary, feature_size: int, where: object) -> None:
        if (self.vocabulary.tokens, self.feature_size) != (vocabulary.tokens, feature_size):
            cause = "its tokens or its features are not the recogniser's"
            raise UserError(cause, where=where, cure="Train the TTS on the recogniser's data.json.")

    def require_voices(self, xvector_scp: Path | None, where: object) -> None:
        if self.has_xvectors and not xvector_scp:
            raise UserError("it was trained on x-vectors", where=where, cure="Give --xvector-scp.")
        if xvector_scp and not self.has_xvectors:
            cause = "it was trained without x-vectors"
            raise UserError(cause, where=where, cure="Leave --xvector-scp out.")

    def write(self, path: Path, settings: dict[str, Any]) -> None:
        names = {kind: name for name, kind in TTS_OPTIONS.items()}
        own = {
            "model_module": names[type(self.options)],
            "char_list": self.vocabulary.tokens,
            "spk_embed_dim": self.voice_size,
            "has_xvectors": self.has_xvectors,
        }
        newer: dict[str, Any] = {}
        if self.pronunciations:
            newer["pronunciations"] = [" ".join(each) for each in self.pronunciations]
        if getattr(self.options, "observes", None) == "states":
            newer["observes"] = "states"
        arguments = settings | to_dict(self.options) | own | newer | model_json.stamp(newer)
        write_json(path, [len(self.vocabulary), self.feature_size, arguments])

    @classmethod
    def read(cls, path: Path) -> "TtsDescription":
        match read_json(path):
            case [int(), int(feature_size), {"has_xvectors": bool(has_xvectors)} as arguments]:
                model_json.require_readable(arguments, path)
                model_json.require_known(arguments, ("pronunciations", "observes"), path)
                settings = Settings.from_stored(arguments, path)
                options = settings.get(settings.get(TtsChoice).options_class)
                tokens = model_json.tokens_in(arguments.get("char_list"), "char_list", path)
                voices = model_json.size_in(
                    arguments.get("spk_embed_dim"), "spk_embed_dim", path, 0
                )
                size = model_json.size_in(feature_size, "feature size", path)
                said = model_json.words_in(
                    arguments.get("pronunciations", []), "pronunciations", path
                )
                if len(said) in (0, len(tokens)):
                    phonemes = [each.split() for each in said]
                    return cls(size, Vocabulary(tokens), voices, has_xvectors, options, phonemes)
        raise UserError("this does not describe a TTS of asrkit's", where=path)
