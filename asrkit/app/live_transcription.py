"""Transcribing the standard input, or a file, as if it were being spoken."""

import json
import sys
import wave
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from asrkit.app.transcription import OutputOptions
from asrkit.config import option
from asrkit.errors import UserError
from asrkit.features import audio
from asrkit.features.waveforms import Downmix
from asrkit.inference.live import EndpointOptions, LiveResult, LiveTranscription
from asrkit.inference.shipped import ShippedModel

_READ_BYTES = 2**14
_CLEAR_LINE = "\r\x1b[K"


@dataclass(frozen=True)
class LiveOptions(EndpointOptions):
    """Live speech"""

    live: bool = option(
        False,
        "Streaming: print each utterance as it ends, with a model that was trained in chunks. The "
        "standard input is then 16-bit WAV.",
    )
    raw_rate: int | None = option(
        None, "With --live, the standard input is bare 16-bit mono samples at this sample rate."
    )

    def require_possible(self, paths: Sequence[Path], output: OutputOptions) -> None:
        if self.raw_rate and not self.live:
            raise UserError("--raw-rate goes with --live")
        if self.live and (
            len(paths) != 1 or output.output_dir or output.format not in ("txt", "json")
        ):
            raise UserError("--live takes one file or -, and prints txt or json")
        if self.live and str(paths[0]) == "-" and sys.stdin.isatty():
            raise UserError(
                "- is the standard input, and that is a terminal", cure="Pipe audio in."
            )


def transcribe_live(
    path: Path, model: ShippedModel, options: LiveOptions, as_json: bool, channel: int | None
) -> None:
    if str(path) == "-":
        rate, blocks = _standard_input(options.raw_rate, channel)
    else:
        rate, blocks = model.sample_rate, audio.stream_audio(path, model.sample_rate, channel)
    stream = LiveTranscription(model, rate, options)
    try:
        for block in blocks:
            _show(stream.feed(block), as_json)
    except KeyboardInterrupt:  # which is how a microphone's stream ends
        _show(stream.finish(), as_json)
        raise
    _show(stream.finish(), as_json)


def _standard_input(raw_rate: int | None, channel: int | None) -> tuple[int, Iterator[np.ndarray]]:
    """A header's length is ignored, since a recorder cannot know it."""
    if raw_rate:
        return raw_rate, map(Downmix(channel, 1), _frames(1))
    cure = "Convert it, as with `ffmpeg -i IN -ac 1 -f s16le -`, and give --raw-rate."
    try:
        with wave.open(sys.stdin.buffer) as header:
            channels, width, rate = header.getparams()[:3]
    except (wave.Error, EOFError):
        raise UserError("the standard input is not WAV", cure=cure) from None
    if width != 2:
        raise UserError(f"the standard input has samples of {8 * width} bits, not 16", cure=cure)
    return rate, map(Downmix(channel, channels), _frames(channels))


def _frames(channels: int) -> Iterator[np.ndarray]:
    left = b""
    while data := sys.stdin.buffer.read1(_READ_BYTES):  # type: ignore[union-attr]
        whole = len(left := left + data) // (2 * channels) * (2 * channels)
        yield np.frombuffer(left[:whole], "<i2").reshape(-1, channels) / np.float32(2**15)
        left = left[whole:]


def _show(results: Iterable[LiveResult], as_json: bool) -> None:
    """As text, partial results are shown only on a terminal, where each replaces the last."""
    for result in results:
        if as_json:
            print(
                json.dumps({"final": result.is_final, **asdict(result.passage)}, ensure_ascii=False)
            )
        elif sys.stdout.isatty():
            print(_CLEAR_LINE + result.text, end="\n" * (result.is_final and bool(result.text)))
        elif result.is_final and result.text:
            print(result.text)
    sys.stdout.flush()
