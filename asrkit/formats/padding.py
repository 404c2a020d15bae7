"""Lengthening segments that were cut too close to their speech."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise

from asrkit.errors import UserError, some
from asrkit.formats.datadir import group_by
from asrkit.formats.segments import Segment

logger = logging.getLogger(__name__)


def padded_segments(
    segments: Mapping[str, Segment],
    before: float,
    after: float,
    after_last: float,
    may_overlap: bool,
) -> dict[str, Segment]:
    """Lengthen segments by seconds. Unless they may overlap, neighbours meet in the middle."""
    ends = {name: each.end for name, each in segments.items() if each.end is not None}
    if open_ended := segments.keys() - ends.keys():
        raise UserError(f"a segment without an end cannot be padded: {some(sorted(open_ended))}")
    starts = {name: each.start for name, each in segments.items()}
    for names in group_by(segments, {n: each.recording for n, each in segments.items()}).values():
        names.sort(key=lambda name: starts[name] + ends[name])
        latest = max(ends[name] for name in names) + after_last
        for name in names:
            starts[name], ends[name] = (
                max(starts[name] - before, 0),
                min(ends[name] + after, latest),
            )
        for one, other in pairwise(names):
            if ends[one] > starts[other] and not may_overlap:
                ends[one] = starts[other] = (ends[one] + starts[other]) / 2
    if squeezed := {name for name in segments if starts[name] >= ends[name]}:
        logger.warning("their neighbours leave nothing of %s", some(sorted(squeezed)))
    kept = (name for name in segments if name not in squeezed)
    return {name: replace(segments[name], start=starts[name], end=ends[name]) for name in kept}
