"""Measuring a pretrained model and this machine, for a plan of fine-tuning. It imports torch."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import median

import torch
from torch import Tensor

from asrkit.families.hub_source import ModelSource
from asrkit.families.registry import hub_family
from asrkit.machine.capacity import operations_a_second, usable_memory
from asrkit.machine.devices import has_fast_bfloat16, usable_device
from asrkit.machine.threads import training_threads
from asrkit.recipes.budget import GB, Block, Machine, Network, Plan
from asrkit.recipes.suggestions import Suggestions
from asrkit.weights import files

_ENCODER_LAYER = re.compile(r"encoder\.(?:layers?|encoders)\.(\d+)\.")
_DECODER_LAYER = re.compile(r"decoder\.(layers|decoders)\.")
_CONVOLUTION = re.compile(r"conv_layers\.(\d+)\.conv\.weight$")
_MAX_SECONDS = 60  # training leaves out longer utterances
_SAMPLE_RATE, _FEATURE_RATE, _USUAL_SUBSAMPLING = 16_000, 100, 2


def for_model(
    suggested: Suggestions, name: str, machine: Machine, longest: float, has_teacher: bool = False
) -> Suggestions:
    """Suit suggestions to a pretrained model, and to the seconds of the longest utterance."""
    family, source = hub_family(name), ModelSource(name)
    network = network_of(source)
    letters = {letter for text in suggested.transcripts for letter in text}
    tuning = replace(
        suggested,
        pretrained=True,
        has_decoder=family.has_decoder,
        keeps_subwords=not family.has_decoder and family.keeps_own_tokens(name, letters),
        is_hybrid=family.keeps_hybrid_heads,
        learning_rate=family.learning_rate(source),
    )
    longest = network.window_seconds or min(longest, _MAX_SECONDS)
    return tuning.fitted(Plan(network, machine, longest, has_teacher))


def network_of(source: ModelSource) -> Network:
    """Size a model up from its config and its weights."""
    paths, config = source.weights(), source.config | (source.config.get("encoder_config") or {})
    # safetensors are only mapped, so this reads no more than one layer.
    weights = {name: value for path in paths for name, value in files.load(path).items()}
    weights = {name: value for name, value in weights.items() if isinstance(value, Tensor)}
    layer_of = {name: int(found[1]) for name in weights if (found := _ENCODER_LAYER.search(name))}
    layers = 1 + max(layer_of.values(), default=0)
    block = _matrices(weights[name] for name, layer in layer_of.items() if layer == layers // 2)
    decoder = _matrices(value for name, value in weights.items() if _DECODER_LAYER.search(name))
    strides = config.get("conv_stride") or ()
    rates = [_SAMPLE_RATE / math.prod(strides[: n + 1]) for n in range(len(strides))]
    convolutions = {int(m[1]): weights[n] for n in weights if (m := _CONVOLUTION.search(n))}
    subsampling = config.get("subsampling_factor") or _USUAL_SUBSAMPLING
    frame_rate = rates[-1] if rates else _FEATURE_RATE / subsampling
    return Network(
        weights=sum(value.numel() for value in weights.values()),
        file_bytes=sum(path.stat().st_size for path in paths),
        width=min((min(matrix.shape[:2]) for matrix in block), default=1),
        layers=layers,
        block=_sizes(block),
        frame_rate=frame_rate,
        rms=median([float(matrix.float().std()) for matrix in block] or [0]),
        decoder=_sizes(decoder),
        window_seconds=config.get("max_source_positions", 0) / frame_rate,
        front_end_operations=sum(
            2 * kernel.numel() * rates[n] for n, kernel in convolutions.items() if n < len(rates)
        ),
    )


def machine_for(memory_in_gb: float | None, on_gpu: bool, is_here: bool = True) -> Machine:
    """Describe the machine that trains. Of another than this, only the given memory is known."""
    given = (memory_in_gb or 0) * GB
    if not is_here or (on_gpu and not torch.cuda.is_available()):
        room = given or math.inf
        return Machine(math.inf, room) if on_gpu else Machine(room)
    device, cpu = usable_device(0 if on_gpu else None), torch.device("cpu")
    room = given or usable_memory(device)
    torch.set_num_threads(threads := training_threads(1))
    return Machine(
        memory=usable_memory(cpu) if on_gpu else room,
        gpu_memory=room if on_gpu else None,
        has_bfloat16=has_fast_bfloat16(device),
        operations_a_second=operations_a_second(device),
        processors="one GPU" if on_gpu else "one thread" if threads == 1 else f"{threads} threads",
    )


def _matrices(weights: Iterable[Tensor]) -> list[Tensor]:
    """Pointwise convolutions count too, but not a few rows of biases, one for each head."""
    flat = (each for each in weights if each.ndim > 1 and math.prod(each.shape[2:]) == 1)
    return [each for each in flat if 16 * min(each.shape[:2]) >= max(each.shape[:2])]


def _sizes(matrices: Sequence[Tensor]) -> Block:
    return Block(sum(m.numel() for m in matrices), sum(sum(m.shape[:2]) for m in matrices))
