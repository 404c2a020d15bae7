"""Choosing some of a directory's utterances, and dividing them into sets."""

import hashlib
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import TypeVar

from asrkit.formats.datadir import group_by

T = TypeVar("T")
_MIN_HELD_OUT, _MIN_TRAINING = 0.5, 0.6  # of what was asked, for a division to be fair


def shuffled(names: Iterable[str], seed: int) -> list[str]:
    """Shuffle names alike on every machine, and so that new names move no others."""
    return sorted(names, key=lambda name: hashlib.sha256(f"{seed} {name}".encode()).digest())


def spread(names: Sequence[str], count: int) -> list[str]:
    """Take `count` evenly spaced names, the same as Kaldi's subset_scp.pl does."""
    if count == 0 or count >= len(names):
        return list(names[:count])
    middle = len(names) // 2
    return spread(names[:middle], count // 2) + spread(names[middle:], count - count // 2)


def in_runs(items: Sequence[T], count: int) -> list[Sequence[T]]:
    """Cut a sequence into `count` runs of neighbours. The first ones may be longer by one."""
    size, longer = divmod(len(items), count)
    edges = [n * size + min(n, longer) for n in range(count + 1)]
    return [items[start:stop] for start, stop in pairwise(edges)]


def divide(
    groups: Mapping[str, Sequence[str]], sizes: Mapping[str, int], seed: int
) -> tuple[dict[str, list[str]], list[str]]:
    """Fill sets to about these sizes with whole groups. Return them, and the utterances left."""
    free, sets = shuffled(groups, seed), {}
    for name, size in sizes.items():
        chosen, room = [], size
        for group in free:
            if len(groups[group]) < 2 * room and len(groups[group]) <= room + size // 4:
                chosen.append(group)
                room -= len(groups[group])
        if not chosen and free:
            chosen = [min(free, key=lambda group: len(groups[group]))]
        sets[name] = [utterance for group in chosen for utterance in groups[group]]
        free = shuffled(set(free) - set(chosen), seed)
    return sets, [utterance for group in free for utterance in groups[group]]


def is_fair(sets: Mapping[str, Sequence[str]], rest: int, sizes: Mapping[str, int]) -> bool:
    asked_for_rest = rest + sum(len(sets[name]) - size for name, size in sizes.items())
    return rest >= _MIN_TRAINING * asked_for_rest and all(
        len(sets[name]) >= _MIN_HELD_OUT * size for name, size in sizes.items()
    )


def links_by_value(table: Mapping[str, Hashable]) -> list[tuple[str, str]]:
    """Return pairs of utterances that link all those with the same value."""
    first: dict[Hashable, str] = {}
    pairs = ((first.setdefault(value, name), name) for name, value in table.items())
    return [(one, other) for one, other in pairs if one != other]


def linked_groups(
    owners: Mapping[str, str], links: Iterable[tuple[str, str]]
) -> dict[str, list[str]]:
    """Group utterances by their owners. The owners of two that are linked count as one."""
    joined_to: dict[str, str] = {}

    def head_of(owner: str) -> str:
        while (above := joined_to.get(owner)) is not None:
            joined_to[owner] = joined_to.get(above, above)  # which keeps the chains short
            owner = above
        return owner

    for link in links:
        first, second = sorted(head_of(owners[name]) for name in link)
        if first != second:
            joined_to[second] = first
    return group_by(owners, {name: head_of(owner) for name, owner in owners.items()})
