"""The layers of Whisper's two stacks. Their weights have the names that transformers gives them."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from asrkit.families.whisper import cpu_attention
from asrkit.families.whisper.cpu_attention import Window
from asrkit.models.attention import KeysValues, Mask, after_past, attend
from asrkit.models.int8 import Int8Linear, quantize_activated, through_each

_MIN_UNFUSED_QUERIES = 64
_MAX_WIDENED_KEYS = 448  # a transcript's, which are quick to copy in float32


class _Linear(nn.Linear):
    def reset_parameters(self) -> None:
        """Draw no weights, since they are always loaded."""


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.q_proj, self.v_proj, self.out_proj = (_Linear(width, width) for _ in range(3))
        self.k_proj = _Linear(width, width, bias=False)

    def queries(self, x: Tensor) -> Tensor:
        return self._by_head(self.q_proj(x))

    def project(self, x: Tensor) -> KeysValues:
        return self._by_head(self.k_proj(x)), self._by_head(self.v_proj(x))

    def project_all(self, x: Tensor) -> tuple[Tensor, KeysValues]:
        projected = through_each(x, self.q_proj, self.k_proj, self.v_proj)
        queries, keys, values = map(self._by_head, projected)
        return queries, (keys, values)

    def forward(self, queries: Tensor, source: KeysValues, mask: Mask) -> Tensor:
        mixed = _attend(queries, *source, mask)
        return self.out_proj(mixed.transpose(1, 2).flatten(2))

    def absorbed(self, queries: Tensor, frames: Tensor | list[Window]) -> Tensor:
        """Attend to frames that are not projected, by weight absorption (DeepSeek-AI 2024).

        The keys' weights go to the queries and the values' to the result, which is less work
        while the queries are few.
        """
        to_keys, to_values = (
            each.weight.unflatten(0, (self.heads, -1)) for each in (self.k_proj, self.v_proj)
        )
        wide = torch.einsum("rhtd,hdw->rhtw", queries * queries.size(3) ** -0.5, to_keys)
        if isinstance(frames, list):
            mixed = torch.stack([*map(Window.attended_by, frames, wide.flatten(1, 2).contiguous())])
        else:
            mixed = (frames @ wide.flatten(1, 2).mT).mT.softmax(dim=-1) @ frames
        values = torch.einsum("rhtw,hdw->rthd", mixed.view(wide.shape), to_values)
        return self.out_proj(values.flatten(2) + self.v_proj.bias)

    def _by_head(self, x: Tensor) -> Tensor:
        return x.unflatten(2, (self.heads, -1)).transpose(1, 2).contiguous()


class _Layer(nn.Module):
    def __init__(self, width: int, heads: int, hidden: int) -> None:
        super().__init__()
        self.self_attn, self.self_attn_layer_norm = Attention(width, heads), nn.LayerNorm(width)
        self.fc1, self.fc2 = _Linear(width, hidden), _Linear(hidden, width)
        self.final_layer_norm = nn.LayerNorm(width)

    def feed_forward(self, x: Tensor) -> Tensor:
        hidden = F.gelu(self.fc1(self.final_layer_norm(x)))
        if isinstance(self.fc2, Int8Linear):
            return self.fc2.multiply(quantize_activated(hidden))
        return self.fc2(hidden)


class EncoderLayer(_Layer):
    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        attention, normed = self.self_attn, self.self_attn_layer_norm(x)
        x = x + attention(*attention.project_all(normed), mask)
        return x + self.feed_forward(x)


class DecoderLayer(_Layer):
    def __init__(self, width: int, heads: int, hidden: int) -> None:
        super().__init__(width, heads, hidden)
        self.encoder_attn = Attention(width, heads)
        self.encoder_attn_layer_norm = nn.LayerNorm(width)

    def forward(
        self,
        x: Tensor,
        source: KeysValues | Tensor | list[Window],
        source_mask: Tensor | None,
        past: KeysValues | None,
    ) -> tuple[Tensor, KeysValues, Tensor]:
        """Return the layer's output, its cache, and the queries of its cross-attention."""
        attention, normed = self.self_attn, self.self_attn_layer_norm(x)
        queries, new = attention.project_all(normed)
        past, mask = after_past(new, past)
        x = x + attention(queries, past, mask)
        attention, normed = self.encoder_attn, self.encoder_attn_layer_norm(x)
        if not isinstance(source, tuple):
            queries = attention.queries(normed)
            x = x + attention.absorbed(queries, source)
        else:  # an utterance's hypotheses query it together, so its keys are never copied
            queries = attention.queries(normed.reshape(len(source[0]), -1, x.size(2)))
            x = x + attention(queries, source, source_mask).view_as(x)
        return x + self.feed_forward(x), past, queries


def _attend(queries: Tensor, keys: Tensor, values: Tensor, mask: Mask) -> Tensor:
    """On a CPU, avoid the fused kernel in bfloat16, where it is two to four times too slow."""
    if not (queries.is_cpu and queries.dtype == torch.bfloat16) or isinstance(mask, str):
        return attend(queries, keys, values, mask)
    if queries.size(2) >= _MIN_UNFUSED_QUERIES:
        if cpu_attention.suits(queries) and (mask is None or mask.is_floating_point()):
            return cpu_attention.attend_without_softmax(queries, keys, values, mask)
        if mask is None or mask.dtype == torch.bool:
            scores = (queries * queries.size(3) ** -0.5) @ keys.mT
            scores = scores if mask is None else scores.masked_fill_(~mask, -math.inf)
            return scores.softmax(dim=-1) @ values
    elif keys.size(2) <= _MAX_WIDENED_KEYS and not torch.is_grad_enabled():
        return attend(queries.float(), keys.float(), values.float(), mask).bfloat16()
    return attend(queries, keys, values, mask)
