"""Which utterances go together in a batch, by ESPnet1's rules."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from asrkit.config import option
from asrkit.errors import UserError
from asrkit.formats.data_json import Utterance

Plan = list[list[int]]  # batches of indices, from the longest utterances to the shortest


@dataclass(frozen=True)
class BatchOptions:
    """Batching"""

    batch_count: Literal["auto", "seq", "bin", "frame"] = option(
        "auto", "What limits a batch. auto takes the first of these whose size is given."
    )
    batch_size: int = option(
        0, "seq: utterances, for each GPU.", aliases=("batch-seqs",), at_least=0
    )
    maxlen_in: int = option(
        800,
        "seq: batch-size is divided by 1 + frames // this.",
        aliases=("batch-seq-maxlen-in",),
        at_least=1,
    )
    maxlen_out: int = option(
        150, "seq: likewise for tokens.", aliases=("batch-seq-maxlen-out",), at_least=1
    )
    batch_bins: int = option(
        0, "bin: utterances x (frames x feature size + tokens x vocabulary size).", at_least=0
    )
    batch_frames_in: int = option(0, "frame: input frames, with padding.", at_least=0)
    batch_frames_out: int = option(0, "frame: tokens, with padding.", at_least=0)
    batch_frames_inout: int = option(0, "frame: frames plus tokens, with padding.", at_least=0)
    minibatches: int = option(0, "If above 0, use only so many batches, for a quick trial.")

    def unit(self) -> str:
        frames = self.batch_frames_in or self.batch_frames_out or self.batch_frames_inout
        for unit, size in (("seq", self.batch_size), ("bin", self.batch_bins), ("frame", frames)):
            if size and self.batch_count in ("auto", unit):
                return unit
        cure = "Set batch-size, batch-bins or batch-frames-in, to suit batch-count."
        raise UserError("the batches have no size", cure=cure)


def plan_batches(utterances: Sequence[Utterance], options: BatchOptions, gpus: int = 1) -> Plan:
    """Batch utterances of like length and one category. Any utterance fits a batch by itself."""
    unit = options.unit()

    def fits(batch: list[int], tokens: int) -> bool:
        longest, count = utterances[batch[0]], len(batch) + 1
        if unit == "seq":
            factor = max(
                longest.frames // options.maxlen_in, len(longest.token_ids) // options.maxlen_out
            )
            return count <= options.batch_size * gpus // (1 + factor)
        if unit == "bin":
            vocabulary = longest.transcript.vocabulary_size if longest.transcript else 0
            return (
                count * (longest.frames * longest.dimension + tokens * vocabulary)
                <= options.batch_bins
            )
        limits = (
            (longest.frames, options.batch_frames_in),
            (tokens, options.batch_frames_out),
            (longest.frames + tokens, options.batch_frames_inout),
        )
        return all(count * size <= limit for size, limit in limits if limit)

    plan = []
    token_counts = [len(utterance.token_ids) for utterance in utterances]
    longest_first = sorted(range(len(utterances)), key=lambda index: -utterances[index].frames)
    for category in sorted({utterance.category for utterance in utterances}):
        members = (index for index in longest_first if utterances[index].category == category)
        plan += fill_batches(members, token_counts, fits)
    plan.sort(key=lambda batch: -utterances[batch[0]].frames)
    return plan[: options.minibatches] if options.minibatches > 0 else plan


def fill_batches(
    order: Iterable[int], token_counts: Sequence[int], fits: Callable[[list[int], int], bool]
) -> Plan:
    """Add to a batch while `fits(batch, most tokens in a row)` allows one more."""
    plan: Plan = []
    most_tokens = 0
    for index in order:
        most_tokens = max(most_tokens, token_counts[index])
        if plan and fits(plan[-1], most_tokens):
            plan[-1].append(index)
        else:
            plan.append([index])
            most_tokens = token_counts[index]
    return plan
