"""ESPnet2's Transformer, Conformer and E-Branchformer, as they are or fine-tuned."""

import base64
import logging
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from asrkit.config import Settings, to_dict
from asrkit.errors import UserError, some
from asrkit.families.espnet2.conversion import Converted, convert, with_our_names
from asrkit.families.espnet2.encoder import FrontEndOptions, WithFrontEnd
from asrkit.families.espnet2.tokens import OwnTokens
from asrkit.families.fine_tuning import AS_PACKED, PretrainedOptions
from asrkit.families.from_scratch import FromScratch
from asrkit.families.heads.choice import HybridOptions
from asrkit.families.heads.ctc import CtcHead
from asrkit.families.hub_source import ESPNET2, ModelSource
from asrkit.families.interface import AsrModel, Family, HubFamily, HubModel, ModelConfig
from asrkit.formats.vocabulary import BLANK, END, Vocabulary
from asrkit.models.recomputing import recompute_activations
from asrkit.models.size import build_within_limits
from asrkit.weights import files

logger = logging.getLogger(__name__)
_STORED = "espnet2_model"
_DECODING = {"beam_size": 20, "ctc_weight": 0.5}  # the defaults of its asr_inference
_BY_TOKEN = ("ctc.ctc_lo.", "decoder.embed.0.", "decoder.output_layer.")


class Espnet2Family(HubFamily):
    name = ESPNET2
    model_types = (ESPNET2,)
    options = (PretrainedOptions, HybridOptions)
    has_own_tokens = keeps_hybrid_heads = True

    def __init__(self, networks: Mapping[str, Family]) -> None:
        self._networks = {n: each for n, each in networks.items() if isinstance(each, FromScratch)}

    def open(self, name: str, language: str | None = None) -> HubModel:
        settings = Settings.from_stored({"pretrained_model": name}, name)
        model, config = self._loaded(self.inherited(settings, None) | settings)
        only_ctc = {"ctc_weight": int(model.has_ctc)} if len(model.heads) == 1 else {}
        return HubModel(self, model.eval(), config, _DECODING | only_ctc)

    def inherited(self, settings: Settings, snapshot: Path | None) -> Settings:
        source = self._source(settings)
        return Settings.from_stored(_converted(source).training, source.name)

    def start(
        self, settings: Settings, input_size: int, vocabulary: Vocabulary
    ) -> tuple[AsrModel, ModelConfig]:
        options = settings.get(PretrainedOptions)
        if options.lora_rank or options.frozen_dtype != "float32":
            cure = "Save memory with activation-checkpointing or pretrained-frozen-layers."
            raise UserError("an ESPnet2 model takes no lora-rank or frozen-dtype", cure=cure)
        model, config = self._loaded(settings, vocabulary.units)
        embed, *layers = parts = model.encoder.checkpointed_parts()
        if count := options.frozen_of(len(layers)):
            for part in (embed, *layers[:count]):
                part.requires_grad_(False)
        if options.activation_checkpointing:
            recompute_activations(parts)
        return model, config

    def build(self, config: ModelConfig, input_size: int, vocabulary: Vocabulary) -> AsrModel:
        stored, settings = config[_STORED], Settings.from_stored(config, self.name)
        front_end = Settings.from_stored(stored["front_end"], self.name).get(FrontEndOptions)
        network = stored["network"] | to_dict(settings.get(HybridOptions))
        model = self._networks[stored["encoder"]].build(network, front_end.n_mels, vocabulary)
        model.encoder = WithFrontEnd(front_end, model.encoder, config["pretrained_mask_share"])
        if isinstance(ctc := model.heads[0], CtcHead):
            ctc.encoder = model.encoder
        model.tokenizer = OwnTokens(vocabulary.units, stored["token_type"], stored["pieces"])
        return model

    def read_config(self, arguments: Mapping[str, Any], where: object) -> ModelConfig:
        match stored := arguments.get(_STORED):
            case {
                "encoder": str(encoder),
                "network": dict(),
                "front_end": dict(),
                "token_type": "bpe" | "char" | "word",
                "pieces": str() | None,
            } if encoder in self._networks:
                return super().read_config(arguments, where) | {_STORED: stored}
        raise UserError(f"its {_STORED} is malformed", where=where)

    def portable(self, config: ModelConfig) -> ModelConfig:
        return super().portable(config) | AS_PACKED

    def require_supported(self, source: ModelSource) -> None:
        _converted(source)

    def _source(self, settings: Settings) -> ModelSource:
        source = ModelSource(settings.get(PretrainedOptions).pretrained_model or "")
        if source.config.get("model_type") != ESPNET2:
            cure = "Set model-module: pretrained."
            raise UserError("this is not a model of ESPnet2's", where=source.name, cure=cure)
        return source

    def _loaded(
        self, settings: Settings, units: Collection[str] = ()
    ) -> tuple[AsrModel, ModelConfig]:
        """Load a model, with a further token for each of these characters that it lacks."""
        source = self._source(settings)
        kind, network, front_end, _ = _converted(source)
        tokens, token_type = _tokens_of(source), source.config.get("token_type", "bpe")
        file = source.subword_model() if token_type == "bpe" else None
        pieces = base64.b64encode(file.read_bytes()).decode() if file else None
        if added := OwnTokens(tokens[1:], token_type, pieces).lacking(units):
            logger.info("the model gains tokens for %s", some(added, 30))
        network = self._networks[kind].read_config(network, source.name)
        stored = {"encoder": kind, "network": network, "front_end": front_end}
        config = self._config(settings)
        config[_STORED] = stored | {"token_type": token_type, "pieces": pieces}
        vocabulary, (path,) = Vocabulary([*tokens, *added, END]), source.weights()
        model = build_within_limits(lambda: self.build(config, 1, vocabulary), path)
        weights = with_our_names(files.load_weights(path))
        files.set_weights(model, {n: _widened(n, w, len(added)) for n, w in weights.items()}, path)
        return model, config


def _converted(source: ModelSource) -> Converted:
    try:
        return convert(source.config)
    except UserError as error:
        raise error.at(source.name) from None
    except TypeError as error:
        raise UserError(f"its config.yaml is malformed ({error})", where=source.name) from None


def _tokens_of(source: ModelSource) -> Sequence[str]:
    """Return all but the last, which both starts and ends a sentence."""
    match source.config.get("token_list"):
        case [*tokens, "<sos/eos>"] if tokens[:1] == [BLANK] and {*map(type, tokens)} == {str}:
            return tokens
    cause = "its token_list does not go from <blank> to <sos/eos>"
    raise UserError(cause, where=source.name, cure="Give the config.yaml that training wrote.")


def _widened(name: str, weight: Tensor, count: int) -> Tensor:
    """Add tokens before the last. They start as <unk>, which stood for them."""
    is_input = name == "encoder.network.conditioning_layer.weight"
    if not (count and (is_input or name.startswith(_BY_TOKEN))):
        return weight
    size = weight.size(int(is_input))
    return weight.index_select(
        int(is_input), torch.tensor([*range(size - 1), *[1] * count, size - 1])
    )
