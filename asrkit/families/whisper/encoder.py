"""Whisper's encoder, from waveforms: each padded to 30 s, or at its true length."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from asrkit.errors import UserError
from asrkit.families.whisper.architecture import Sizes, WhisperOptions
from asrkit.families.whisper.layers import EncoderLayer
from asrkit.families.whisper.log_mel import HOP, SAMPLE_RATE, log_mel
from asrkit.families.whisper.thinning import Thinning
from asrkit.models.encoders.interface import Encoder, InputSpec
from asrkit.models.masking import masked_spans, with_frequencies_varied
from asrkit.models.padding import Encoded, Padding

_SILENT_FRAMES = 5  # of the output: past the reach of the window and the convolutions, and two more


class WhisperEncoder(Encoder):
    """Encodes (batch, samples, 1) waveforms. Output lengths leave out any padding to 30 s."""

    sample_rate = SAMPLE_RATE
    lowest_precision = "int8"
    thins_padding = False

    def __init__(self, sizes: Sizes, options: WhisperOptions) -> None:
        super().__init__(input_size=1, width=sizes.d_model)
        self.longest_input = 2 * HOP * sizes.max_source_positions
        self.pads_to_longest = not options.true_length
        self.mask_share, self.warp = options.pretrained_mask_share, options.frequency_warp
        self.conv1 = nn.Conv1d(sizes.num_mel_bins, self.width, 3, padding=1)
        self.conv2 = nn.Conv1d(self.width, self.width, 3, stride=2, padding=1)
        sinusoids = torch.empty(sizes.max_source_positions, self.width)
        self.embed_positions = nn.Embedding.from_pretrained(sinusoids, freeze=True)
        self.layers = nn.ModuleList(
            EncoderLayer(self.width, sizes.encoder_attention_heads, sizes.encoder_ffn_dim)
            for _ in range(sizes.encoder_layers)
        )
        self.layer_norm = nn.LayerNorm(self.width)
        if count := options.frozen_of(len(self.layers)):
            for part in (self.conv1, self.conv2, self.layers[:count]):
                part.requires_grad_(False)

    @property
    def input_spec(self) -> InputSpec:
        return InputSpec(1, SAMPLE_RATE, self.longest_input, self.pads_to_longest, needs_vad=True)

    def output_lengths(self, lengths: Tensor) -> Tensor:
        return (lengths // HOP + 1) // 2

    def forward(self, features: Tensor, lengths: Tensor) -> Encoded:
        return self.encode(features, lengths, self.pads_to_longest)

    def encode(self, features: Tensor, lengths: Tensor, padded: bool) -> Encoded:
        if (longest := int(lengths.max())) > self.longest_input:
            seconds, most = longest / SAMPLE_RATE, self.longest_input / SAMPLE_RATE
            cause = f"Whisper takes at most {most:g} s at a time, not {seconds:g}"
            raise UserError(cause, cure="Cut the recording, as `asrkit transcribe` does.")
        samples, counts = features[..., 0], self.output_lengths(lengths)
        if not padded:
            x = self._convolve(self._spectrogram(samples, lengths), lengths // HOP)
            padding = Padding(counts, like=x)
            mask = padding.needed_keys if len(x) > 1 else None
            return Encoded(self._attend(self._placed(x), mask), padding)
        computed = min(2 * HOP * (int(counts.max()) + _SILENT_FRAMES), self.longest_input)
        # One at a time, since a single row already fills a processor's cache.
        rows = self._spectrogram(samples, lengths, computed).split(
            len(counts) if samples.is_cuda else 1
        )
        windows = (self._placed(self._with_all_silence(self._convolve(row))) for row in rows)
        if self.thins_padding:
            return Encoded.of(torch.cat([*map(self._thinned, windows, counts.tolist())]), counts)
        return Encoded.of(torch.cat([*map(self._attend, windows)]), counts)

    def _spectrogram(self, samples: Tensor, lengths: Tensor, pad_to: int | None = None) -> Tensor:
        bins = self.conv1.in_channels
        if pad_to and samples.is_cpu:  # a whole batch's transforms would take 15 MB a row
            rows = zip(samples.split(1), lengths.split(1), strict=True)
            x = torch.cat([log_mel(row[:, :length], length, bins, pad_to) for row, length in rows])
        else:
            x = log_mel(samples, lengths, bins, pad_to)
        if self.training and self.warp:
            x = with_frequencies_varied(x, self.warp)
        if self.training and self.mask_share:
            x = x.masked_fill(masked_spans(x.mT, self.mask_share)[:, None], 0)
        if self.training:
            x = x * _unless_zero_padded(samples, x.size(2))[:, None]
        return x.to(self.conv1.weight.dtype)

    def _convolve(self, x: Tensor, frames: Tensor | None = None) -> Tensor:
        x = F.gelu(self.conv1(x))
        if frames is not None:
            x = x * Padding(frames, like=x.mT).valid[:, None]
        return F.gelu(self.conv2(x.to(self.conv2.weight.dtype))).mT

    def _with_all_silence(self, x: Tensor) -> Tensor:
        """Frames of silence are all alike but the last, so one is repeated to fill the window."""
        missing = self.embed_positions.num_embeddings - x.size(1)
        return torch.cat([x[:, :-1], x[:, -2:-1].expand(-1, missing, -1), x[:, -1:]], dim=1)

    def _placed(self, x: Tensor) -> Tensor:
        x = (x + self.embed_positions.weight[: x.size(1)]).contiguous()
        return x.to(self.layer_norm.weight.dtype)

    def _thinned(self, window: Tensor, speech: int) -> Tensor:
        thinning = Thinning.of(window.size(1), speech)
        frames = self._attend(window[:, thinning.kept], thinning.bias[None])
        return frames.repeat_interleave(thinning.sizes, dim=1)

    def _attend(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        for layer in self.layers:
            x = layer(x, mask)
        return self.layer_norm(x)


def _unless_zero_padded(samples: Tensor, frames: int) -> Tensor:
    """Return a (batch, frames) mask that hides the final digital silence of about half the rows.

    Some runtimes pad a window with silence and some with zeros in the log-mel, so training meets
    both. A row's length decides, so that it does not depend on the rest of its batch.
    """
    places = torch.arange(samples.size(1), device=samples.device)
    last = (places * (samples != 0)).amax(dim=1, keepdim=True) // HOP
    return (torch.arange(frames, device=samples.device) <= last + 1) | (last % 2 == 0)
