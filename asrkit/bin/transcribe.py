"""Transcribe audio files of any length, printing a line of PATH<TAB>TEXT for each.

A file that cannot be read is named, the others are still done, and the exit status is 1. The
decoding options, where given, win over those that were packed with the model.
"""

import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import torch

from asrkit.config import Settings, option, positional
from asrkit.devices import require_gpus
from asrkit.errors import UserError, some
from asrkit.families.registry import OwnClass
from asrkit.files import write_text
from asrkit.formats.transcripts import FORMATS
from asrkit.inference.shipped import SegmentationOptions, open_model
from asrkit.inference.transcriber import Transcriber
from asrkit.search.options import DecodeOptions


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    audio: tuple[Path, ...] = positional("The files.")
    model: str = option(help="A packed model, or a CTC model's folder or name on the hub.")
    format: Literal["txt", "json", "ctm", "srt", "vtt"] = option(
        "txt", "json is a line for each file, with the words' times and confidences."
    )
    output_dir: Path | None = option(None, "Write <name>.<format> here for each file instead.")
    ngpu: int = option(0, "1 transcribes on a GPU.", at_least=0, at_most=1)

    def __post_init__(self) -> None:
        if self.format in ("srt", "vtt") and len(self.audio) > 1 and not self.output_dir:
            raise UserError("each recording needs its own subtitles", cure="Give --output-dir.")
        if self.output_dir and self.format == "txt":
            beside = (path.with_suffix(".txt") for path in self.audio if path.name)
            folder = self.output_dir.resolve()
            if own := [p for p in beside if p.exists() and p.parent.resolve() == folder]:
                cure = "Choose another --output-dir."
                raise UserError(f"the transcripts {some(own)} would be overwritten", cure=cure)
        stems = Counter(path.stem for path in set(self.audio))
        alike = [stem for stem, count in stems.items() if count > 1]
        if alike and (self.output_dir or self.format == "ctm"):
            cure = "Rename them, or transcribe each folder on its own."
            raise UserError(f"several files would go by the name {some(alike)}", cure=cure)


OPTIONS = (Arguments, OwnClass, SegmentationOptions, DecodeOptions)


def run(settings: Settings) -> int:
    arguments, failed = settings.get(Arguments), 0
    require_gpus(arguments.ngpu)
    device = torch.device("cuda" if arguments.ngpu else "cpu")
    transcriber = Transcriber(
        open_model(arguments.model, device, settings, settings.get(OwnClass).model_module)
    )
    for path in arguments.audio:
        try:
            output = FORMATS[arguments.format](path, transcriber.transcribe(path))
        except UserError as error:
            print(f"asrkit transcribe: error: {error}", file=sys.stderr)
            failed += 1
            continue
        output = output.encode(errors="backslashreplace").decode()  # a name need not be UTF-8
        if arguments.output_dir:
            write_text(arguments.output_dir / f"{path.stem}.{arguments.format}", output)
        else:
            print(output, end="", flush=True)
    return int(failed > 0)
