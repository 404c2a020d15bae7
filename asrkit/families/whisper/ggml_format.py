"""Writing Whisper for whisper.cpp: one file of sizes, mel filters, tokens and named tensors."""

import struct
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from asrkit.families.whisper.log_mel import SAMPLE_RATE, mel_filters
from asrkit.families.whisper.model import WhisperModel
from asrkit.files import atomic_write

_MAGIC = 0x67676D6C
_FLOAT32, _FLOAT16, _Q8_0 = 0, 1, 8  # a tensor's type
_MOSTLY_FLOAT16, _MOSTLY_Q8_0 = 1, 2007  # the file's; 2000 is the version of the quantisation
_BLOCK = 32  # weights that share a scale
_RENAMED = {  # in this order
    ".layers.": ".blocks.",
    "self_attn_layer_norm": "attn_ln",
    "encoder_attn_layer_norm": "cross_attn_ln",
    "final_layer_norm": "mlp_ln",
    "encoder.layer_norm": "encoder.ln_post",
    "decoder.layer_norm": "decoder.ln",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
    "embed_positions.weight": "positional_embedding",
    "embed_tokens": "token_embedding",
}
# How far the other languages' logits are put below the model's own, and the most that this may
# move their embeddings, as a share of their length.
_MARGIN, _MAX_SHIFT = 9.0, 0.1


def write(model: WhisperModel, path: Path, int8: bool) -> None:
    """Write the file for `whisper-cli --model`, in float16 or Q8_0."""
    sizes, tokens = model.decoder.architecture, model.tokenizer.ranks
    filters = mel_filters(sizes.num_mel_bins)
    weights = model.state_dict() | {"decoder.embed_tokens.weight": _embeddings(model)}
    weights = {name: value for name, value in weights.items() if not name.startswith("spelling.")}
    del weights["decoder.language"]
    with atomic_write(path) as file:
        for numbers in (
            (_MAGIC, len(model.vocabulary)),
            (sizes.max_source_positions, sizes.d_model),
            (sizes.encoder_attention_heads, sizes.encoder_layers),
            (sizes.max_target_positions, sizes.d_model),
            (sizes.decoder_attention_heads, sizes.decoder_layers),
            (sizes.num_mel_bins, _MOSTLY_Q8_0 if int8 else _MOSTLY_FLOAT16),
        ):
            file.write(_integers(*numbers))
        file.write(_integers(*filters.shape) + filters.astype("<f4").tobytes())
        # Only those of text: it knows the others by their places.
        file.write(_integers(len(tokens)) + b"".join(_integers(len(t)) + t for t in tokens))
        for name, weight in weights.items():
            file.write(_tensor(name, weight.numpy(), int8))


def _embeddings(model: WhisperModel) -> Tensor:
    """Return the (tokens, width) embeddings, in which every language's token means the model's own.

    They are the output layer too, so exact copies would tie when the language is detected. That
    is done from the state after the first token, whose direction hardly depends on the audio, so
    the copies are moved a little against it.
    """
    decoder, vocabulary = model.decoder, model.vocabulary
    weight, own = decoder.embed_tokens.weight.clone(), int(decoder.language)
    if model.detects_language or not decoder.architecture.is_multilingual:
        return weight
    silence = torch.zeros(1, SAMPLE_RATE, 1)
    encoded = model.encoder.encode(silence, torch.tensor([SAMPLE_RATE]), padded=True)
    context = decoder.precompute_cross_attention(encoded, padded=True)
    state = decoder(torch.tensor([[vocabulary.start_of_transcript]]), context).states[0, 0]
    shift = torch.minimum(_MARGIN / state.norm(), _MAX_SHIFT * weight[own].norm())
    others = [token for token in vocabulary.languages.values() if token != own]
    weight[others] = weight[own] - shift * state / state.norm()
    return weight


def _tensor(name: str, weight: np.ndarray, int8: bool) -> bytes:
    """Encode one tensor under whisper.cpp's name, and with the shape and type that it expects."""
    for ours, theirs in _RENAMED.items():
        name = name.replace(ours, theirs)
    if weight.ndim == 1 or "positional" in name:
        weight = weight[:, None] if ".conv" in name else weight
        kind, data = _FLOAT32, weight.astype("<f4").tobytes()
    elif int8 and weight.ndim == 2:
        kind, data = _Q8_0, _quantized(weight)
    else:
        kind, data = _FLOAT16, weight.astype("<f2").tobytes()
    return _integers(weight.ndim, len(name), kind, *weight.shape[::-1]) + name.encode() + data


def _quantized(weight: np.ndarray) -> bytes:
    """Encode each block of weights as a float16 scale, and then a signed byte for each."""
    values = weight.reshape(-1, _BLOCK)
    scales = np.abs(values).max(axis=1) / 127
    blocks = np.empty(len(values), [("scale", "<f2"), ("values", "i1", _BLOCK)])
    blocks["scale"] = scales
    blocks["values"] = np.rint(values / np.where(scales > 0, scales, 1)[:, None])
    return blocks.tobytes()


def _integers(*numbers: int) -> bytes:
    return struct.pack(f"<{len(numbers)}i", *numbers)
