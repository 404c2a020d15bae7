"""ESPnet1's switches for what asrkit lacks. Configs and `model.json` may hold them, turned off."""

import re
from dataclasses import dataclass, fields

from asrkit.config.fields import option
from asrkit.errors import UserError

# Keys that give away a feature, so that a refusal can name it
_KEYS = {
    "a transducer of custom blocks": r"(enc|dec)-block-(arch|repeat)|custom-(enc|dec)-.+",
    "a transducer with auxiliary losses": r"(use-)?(aux-transducer|lm|symm-kl-div)-loss.*",
    "Mask-CTC": r"maskctc-.+",
    "a model with several encoders": r"weights-ctc-(train|dec)|share-ctc|han-.+",
    "the command line of early 2018": r"(train|valid|recog)-feat|recog-label",
}


@dataclass(frozen=True)
class Unsupported:
    """ESPnet1's features that are not supported. Any value but the default is refused"""

    num_encs: int = option(1, "The number of encoders. Only 1 is supported.")
    num_spkrs: int = option(1, "The number of speakers in a mixture. Only 1 is supported.")

    def __post_init__(self) -> None:
        for field in fields(self):
            if (value := getattr(self, field.name)) != field.default:
                setting = f"{field.name.replace('_', '-')}: {str(value).lower()}"
                raise UserError(f"'{setting}' is not supported", cure="See docs/migration.md.")


@dataclass(frozen=True)
class UnsupportedInModels(Unsupported):
    use_frontend: bool = option(False, "Dereverberation and beamforming are not supported.")
    zero_triu: bool = option(
        False, "Relative attention without the positions ahead is not supported."
    )
    transformer_decoder_selfattn_layer_type: str = option(
        "selfattn",
        "The decoder's self-attention. Lightweight and dynamic convolutions are not supported.",
    )
    sym_space: str = option("<space>", "The token of a space. No other name is supported.")
    sym_blank: str = option("<blank>", "The token of CTC's blank. No other name is supported.")


@dataclass(frozen=True)
class UnsupportedInDecoding(Unsupported):
    streaming_mode: str = option("", "ESPnet1's decoding in windows or segments is not supported.")
    ctc_window_margin: int = option(
        0, "Scoring CTC only near the attention's peak is not supported."
    )
    quantize_asr_model: bool = option(False, "Quantising the recogniser is not supported.")
    quantize_lm_model: bool = option(False, "Quantising the language model is not supported.")


def refuse_missing_feature(key: str, where: str) -> None:
    for feature, keys in _KEYS.items():
        if re.fullmatch(keys, key.replace("_", "-")):
            cause = f"'{key}' belongs to {feature}, which is not supported"
            raise UserError(cause, where=where, cure="See docs/migration.md.")
