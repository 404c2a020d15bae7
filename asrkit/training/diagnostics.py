"""Answers to "will it fit?" and "is it learning?"."""

import math
import re
from collections import Counter, defaultdict

import torch
from torch import Tensor

from asrkit.errors import OutOfMemory, is_out_of_memory, some
from asrkit.training.generators import OwnGenerators
from asrkit.training.updater import CustomUpdater

_KINDS = ("frozen", "absent", "zero", "non-finite")
_HOLDERS = re.compile(r"^(objective\.)*(model\.)?")  # methods hold the objective, and it the model


def gradient_report(updater: CustomUpdater) -> str:
    """Describe the gradients as they are now, module by module.

    A module whose parameters all have an ordinary gradient, or all share one fault, takes one
    line. Any other is opened up, so that the report names the layer at fault.
    """
    gradients = {
        id(parameter): stepped.grad
        for optimizer in updater.optimizers.values()
        for parameter, stepped in zip(optimizer.parameters, optimizer.stepped, strict=True)
    }
    findings = {}
    for name, parameter in updater.objective.named_parameters():
        gradient = gradients.get(id(parameter))
        norm = 0.0 if gradient is None else float(gradient.double().norm())
        faults = (not parameter.requires_grad, gradient is None, norm == 0, not math.isfinite(norm))
        kind = next((kind for kind, found in zip(_KINDS, faults, strict=True) if found), "ok")
        findings[_HOLDERS.sub("", name)] = kind, norm
    lines = _describe(findings, depth=1)
    width = max(map(len, lines))
    return "\n".join(f"  {module:{width}}  {verdict}" for module, verdict in lines.items())


def _describe(findings: dict[str, tuple[str, float]], depth: int) -> dict[str, str]:
    modules: dict[str, dict[str, tuple[str, float]]] = defaultdict(dict)
    for name, finding in findings.items():
        modules[".".join(name.split(".")[:depth])][name] = finding
    lines: dict[str, str] = {}
    for module, members in modules.items():
        kinds = Counter(kind for kind, _ in members.values())
        # Stacks are opened up too: a gradient that fades with depth is worth seeing.
        holds_a_stack = any(part.isdigit() for name in members for part in name.split(".")[depth:3])
        # In a layer with LoRA most is frozen, and half of the rest starts without a gradient.
        is_adapted = depth >= 3 and kinds.keys() - {"zero"} == {"frozen", "ok"}
        if (len(kinds) > 1 and not is_adapted) or ("ok" in kinds and holds_a_stack):
            lines |= _describe(members, depth + 1)
        elif "ok" in kinds:
            lines[module] = f"norm {math.hypot(*(norm for _, norm in members.values())):.3g}"
        else:
            lines[module] = next(iter(kinds))
    return lines


def try_largest_batch(updater: CustomUpdater) -> None:
    """Run out of memory now rather than hours from now. No state is changed."""
    window = [batch for stream in updater.objective.streams.values() if (batch := stream.largest())]
    buffers = [buffer.clone() for buffer in updater.objective.buffers()]
    try:
        updater.objective.train()
        reserved = _what_later_updates_hold(updater)
        with OwnGenerators(updater.ranks).in_use():
            updater.backward(window, updater.count(window))
        del reserved
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        names = some(name for batch in window for name in batch.ids)
        raise OutOfMemory(f"the largest batch does not fit in memory ({names})") from None
    updater.clear_gradients()
    updater.restore_buffers(buffers)


def _what_later_updates_hold(updater: CustomUpdater) -> list[Tensor]:
    """Room for the optimisers' state, a window's earlier gradients, and the ranks' buckets."""
    gradients = (updater.options.accum_grad > 1) + (updater.ranks.share.size > 1)
    return [
        torch.empty_like(tensor)
        for optimizer in updater.optimizers.values()
        for tensor in optimizer.share * optimizer.moments_to_come + optimizer.stepped * gradients
    ]
