"""What builds a Whisper network around its weights, and how it is fine-tuned."""

from dataclasses import dataclass

from asrkit.config import option
from asrkit.config.limits import MAX_HEADS, MAX_LAYERS, MAX_WIDTH
from asrkit.errors import UserError
from asrkit.families.fine_tuning import PretrainedOptions


@dataclass(frozen=True)
class Sizes:
    """Whisper's dimensions, under the names of transformers' config.json."""

    num_mel_bins: int = option(at_least=1, at_most=200)
    d_model: int = option(at_least=1, at_most=MAX_WIDTH)
    encoder_layers: int = option(at_least=1, at_most=MAX_LAYERS)
    encoder_attention_heads: int = option(at_least=1, at_most=MAX_HEADS)
    encoder_ffn_dim: int = option(at_least=1, at_most=MAX_WIDTH)
    decoder_layers: int = option(at_least=1, at_most=MAX_LAYERS)
    decoder_attention_heads: int = option(at_least=1, at_most=MAX_HEADS)
    decoder_ffn_dim: int = option(at_least=1, at_most=MAX_WIDTH)
    max_source_positions: int = option(at_least=100, at_most=6000)
    max_target_positions: int = option(at_least=8, at_most=4096)

    def __post_init__(self) -> None:
        if (
            self.d_model % self.encoder_attention_heads
            or self.d_model % self.decoder_attention_heads
        ):
            raise UserError("Whisper's d_model must be a multiple of its attention heads")


@dataclass(frozen=True)
class Architecture(Sizes):
    """Whisper's dimensions, and the settings of its generation_config.json."""

    is_multilingual: bool = option(True)
    # Those that follow the speech in time, counted through all the decoder's layers
    alignment_heads: tuple[int, ...] = option((), at_least=0)
    suppress_tokens: tuple[int, ...] = option((), at_least=0)
    begin_suppress_tokens: tuple[int, ...] = option((), at_least=0)

    def heads_that_align(self) -> list[tuple[int, int]]:
        """Return the alignment heads as (layer, head); by default, all of the upper layers'."""
        heads, layers = self.decoder_attention_heads, self.decoder_layers
        known = [head for head in self.alignment_heads if head < layers * heads]
        return [divmod(head, heads) for head in known or range(layers // 2 * heads, layers * heads)]


@dataclass(frozen=True)
class WhisperOptions(PretrainedOptions):
    """Fine-tuning Whisper"""

    true_length: bool = option(
        False,
        "Give Whisper each clip at its own length, in training and ever after, and not padded to "
        "30 s. Short clips are then several times faster, but it needs hours of speech to adapt. "
        "If not given, a model that was already fine-tuned keeps its own.",
    )
    letter_ctc_weight: float = option(
        0.0,
        "The loss's share for a new CTC branch over letters beside Whisper's decoder, which a beam "
        "search then joins in by ctc-weight. It helps most with a language that Whisper lacks.",
        at_least=0,
        at_most=0.9,
    )
    frequency_warp: float = option(
        0.0,
        "In training, stretch each input's spectrum by up to this share, as another speaker's "
        "would be, and mask two bands of up to twice that width.",
        at_least=0,
        at_most=0.25,
    )
    language: str | None = option(
        None,
        "The language of the speech that Whisper is fine-tuned on, by any code or name, such as "
        "en, kab or Kichwa. If not given, it is the one that the model names, or else detected.",
    )
    language_token: str | None = option(
        None,
        "The language whose token stands for --language, such as es. If not given, its own, or "
        "else the one that the model has or detects in the training speech.",
    )
