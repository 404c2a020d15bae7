#!/usr/bin/env python3
"""Pad the segments on the standard input, as Kaldi's script of this name does."""

from asrkit.bin.script import script
from asrkit.files import stream_lines
from asrkit.formats.padding import padded_segments
from asrkit.formats.segments import parse_segment

with script(__doc__) as parser:
    parser.add_argument("--start-padding", type=float, default=0.1, help="in seconds")
    parser.add_argument("--end-padding", type=float, default=0.1, help="in seconds")
    parser.add_argument("--last-segment-end-padding", type=float, default=0.1, help="at most")
    parser.add_argument("--fix-overlapping-segments", choices=["true", "false"], default="true")
    given = parser.parse_args()

    rows = [row for row in map(str.split, stream_lines(None)) if row]
    segments = {name: parse_segment(" ".join(rest), rest[:1], name) for name, *rest in rows}
    paddings = given.start_padding, given.end_padding, given.last_segment_end_padding
    may_overlap = given.fix_overlapping_segments == "false"
    for name, segment in padded_segments(segments, *paddings, may_overlap).items():
        print(name, segment)
