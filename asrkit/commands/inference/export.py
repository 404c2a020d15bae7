"""Write a model for a runtime that has no torch, having checked it there.

onnx is one file with the encoder and the CTC head. Its inputs are features (batch, frames, size) or
waveforms (batch, samples), and lengths; its outputs, log_probs (batch, steps, tokens) and
output_lengths. sherpa-onnx is a directory of graphs with tokens.txt, for that runtime's servers,
phones and browsers. transformers is a directory in that library's format, for Whisper.
"""

import logging
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from asrkit.audio.waveforms import join
from asrkit.commands.inference.speech_inputs import utterance_inputs
from asrkit.commands.outputs import Outputs
from asrkit.config import Settings, option, positional
from asrkit.errors import UserError
from asrkit.formats.datadir import DataDir
from asrkit.inference.export import export_onnx
from asrkit.inference.loading import load_for_storing
from asrkit.inference.model import LoadedModel
from asrkit.inference.options import CheckpointOptions, ModelOptions
from asrkit.inference.sherpa.export import export_for_sherpa
from asrkit.provenance.guard import Output, Unforeseen

logger = logging.getLogger(__name__)
_CHECKED_UTTERANCES = 100
_FILES = {
    "sherpa-onnx": ("model.onnx", "encoder.onnx", "decoder.onnx", "joiner.onnx", "tokens.txt"),
    "transformers": (
        *("config.json", "generation_config.json", "preprocessor_config.json", "model.safetensors"),
        *("vocab.json", "added_tokens.json", "merges.txt", "tokenizer_config.json"),
    ),
}
_ONLY_FOR = {
    "waveforms": ["onnx"],
    "int8": ["onnx", "sherpa-onnx"],
    **{name: ["sherpa-onnx"] for name in ("chunk_size", "check_on")},
}


@dataclass(frozen=True)
class Arguments:
    output: Path = positional("The ONNX file to write, or for the other formats a new directory.")
    format: Literal["onnx", "sherpa-onnx", "transformers"] = option("onnx", "The format to write.")
    waveforms: bool = option(
        False, "The ONNX graph takes samples, and computes the features itself."
    )
    int8: bool = option(
        False, "Store the encoder's matrices in 8 bits, at about a third of the size."
    )
    chunk_size: int | None = option(
        None,
        "For sherpa-onnx, stream in chunks of so many output frames; 0 is offline. If not given, "
        "the smallest that the model was trained with, if any.",
        at_least=0,
    )
    check_on: Path | None = option(
        None, "A data directory, on whose speech sherpa-onnx must agree with asrkit; else babble."
    )

    def __post_init__(self) -> None:
        for name, formats in _ONLY_FOR.items():
            if getattr(self, name) and self.format not in formats:
                flag = name.replace("_", "-")
                raise UserError(f"--{flag} is for --format {' or '.join(formats)}")


def _export(path: Path, settings: Settings) -> list[Output]:
    """A runtime would take any other file of the directory for a part of the model."""
    if (kind := settings.get(Arguments).format) == "onnx":
        return [path]
    files = [path / name for name in _FILES[kind]]
    if path.is_file() or any(p not in files and p.name[0] != "." for p in path.glob("*")):
        raise UserError("exists and is not empty", where=path, cure="Name a new directory.")
    return [Unforeseen(path), *files]


OPTIONS = (Arguments, ModelOptions, CheckpointOptions)
OUTPUTS: Outputs = {"output": _export}


def run(settings: Settings) -> None:
    arguments = settings.get(Arguments)
    model, output = load_for_storing(settings), arguments.output
    if arguments.format == "transformers":
        model.description.family.write_transformers(model.network, output)
        logger.info("wrote %s", output)
    elif arguments.format == "sherpa-onnx":
        streaming = model.encoder.input_spec.can_stream and arguments.chunk_size != 0
        speech = _speech_in(arguments.check_on, model) if arguments.check_on else []
        flags = export_for_sherpa(model, output, streaming, arguments.int8, speech)
        program = "sherpa-onnx" if streaming else "sherpa-onnx-offline"
        logger.info("try it: %s AUDIO.wav", shlex.join([program, *flags]))
    else:
        if model.encoder.input_spec.can_stream:
            model.encoder.use_chunks(0)
        difference = export_onnx(model, output, arguments.waveforms, arguments.int8)
        logger.info("%s: its probabilities are within %.1g of torch's", output, difference)


def _speech_in(directory: Path, model: LoadedModel) -> list[np.ndarray]:
    data = DataDir.read(directory)
    some = data.keep([*data.speakers][:: -(-len(data) // _CHECKED_UTTERANCES)])
    longest = round(model.chunk_seconds * model.sample_rate)
    return [
        join(each.waveform(model.sample_rate))[:longest] for each in utterance_inputs(some, None)
    ]
