"""Timestamps for Whisper's tokens, from the attention heads that follow the speech."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from asrkit.families.whisper.decoder import Context, WhisperDecoder, attention_weights
from asrkit.search.interface import Span
from asrkit.text.byte_pairs import bytes_of

_SMOOTHING = 7  # frames of a median filter


def token_spans(
    decoder: WhisperDecoder, context: Context, language: Tensor, tokens: list[int], frames: int
) -> list[Span]:
    """Find the frames of each token of one utterance. `context` must hold no token yet."""
    vocabulary, prompt = decoder.vocabulary, decoder.prompt(language[None])
    said = prompt.new_tensor([[vocabulary.start, *tokens]])
    step = decoder(torch.cat([prompt, said], dim=1), context)
    logits = decoder.logits(step.states[0, prompt.size(1) : -1], slice(vocabulary.end + 1))
    probabilities = logits.softmax(dim=-1).gather(1, said[0, 1:, None])[:, 0].tolist()
    layers, within = map(list, zip(*decoder.architecture.heads_that_align(), strict=True))
    affinity = _affinity(attention_weights(step, frames)[layers, 0, within])
    # A token is attended to by the place before it. The prompt takes any silence at the start.
    edges = _first_frames(affinity[prompt.size(1) - 1 :].cpu().numpy())[1:]
    spans: list[Span] = []
    for place, token in enumerate(tokens):
        is_mark = spans and _is_closing_mark(vocabulary.tokens[token])
        own = Span(edges[place], edges[place + 1], probabilities[place])
        spans.append(spans[-1] if is_mark else own)
    return spans


def _affinity(weights: Tensor) -> Tensor:
    """Standardise and smooth (heads, tokens, frames) weights, and average over the heads."""
    deviation, mean = torch.std_mean(weights, dim=1, keepdim=True, correction=0)
    scores = (weights - mean) / deviation.clamp(min=1e-12)
    edged = F.pad(scores, (_SMOOTHING // 2,) * 2, mode="replicate")
    return edged.unfold(2, _SMOOTHING, 1).median(dim=3).values.mean(dim=0)


def _first_frames(affinity: np.ndarray) -> list[int]:
    """Dynamic time warping: where each row's run of frames starts, for the greatest sum in all.

    A run may be empty, and the last one ends with the frames.
    """
    sums = np.pad(affinity.astype(float).cumsum(axis=1), ((0, 0), (1, 0)))
    best, entries = sums[0], []  # by the frame at which the rows so far end
    for row in sums[1:]:
        entries.append(best - row)
        best = row + np.maximum.accumulate(entries[-1])
    starts = [affinity.shape[1]]
    for entry in reversed(entries):
        starts.append(int(entry[: starts[-1] + 1].argmax()))
    return [0, *starts[:0:-1]]


def _is_closing_mark(token: str) -> bool:
    """Punctuation is not spoken, so it has no time or doubt of its own."""
    text = bytes_of(token).decode(errors="replace")
    return not any(letter.isalnum() or letter in " \ufffd" for letter in text)
