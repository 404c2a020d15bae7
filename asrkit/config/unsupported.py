"""ESPnet1's switches for what asrkit lacks. Configs and `model.json` may hold them, turned off."""

from dataclasses import dataclass, fields

from asrkit.config import option
from asrkit.errors import UserError


@dataclass(frozen=True)
class Unsupported:
    """ESPnet1's features that are not supported. Any value but the default is refused"""

    num_encs: int = option(1, "Several encoders.")
    num_spkrs: int = option(1, "Mixtures of speakers.")

    def __post_init__(self) -> None:
        for field in fields(self):
            if (value := getattr(self, field.name)) != field.default:
                setting = f"{field.name.replace('_', '-')}: {str(value).lower()}"
                raise UserError(f"'{setting}' is not supported", cure="See docs/migration.md.")


@dataclass(frozen=True)
class UnsupportedInModels(Unsupported):
    use_frontend: bool = option(False, "Dereverberation and beamforming.")
    intermediate_ctc_layer: str = option("", "CTC on inner layers.")
    intermediate_ctc_weight: float = option(0.0, "Its weight.")
    self_conditioning: bool = option(False, "Feeding its posteriors to the next layer.")
    stochastic_depth_rate: float = option(0.0, "Skipping layers in training.")
    zero_triu: bool = option(False, "Relative attention without the positions ahead.")
    transformer_decoder_selfattn_layer_type: str = option(
        "selfattn", "Lightweight and dynamic convolutions."
    )
    sym_space: str = option("<space>", "Another name for the space.")
    sym_blank: str = option("<blank>", "Another name for the blank.")


@dataclass(frozen=True)
class UnsupportedInDecoding(Unsupported):
    streaming_mode: str = option("", "Decoding in windows or segments.")
    ctc_window_margin: int = option(0, "Scoring CTC only near the attention.")
    quantize_asr_model: bool = option(False, "Quantising the recogniser.")
    quantize_lm_model: bool = option(False, "Quantising the language model.")
