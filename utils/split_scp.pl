#!/usr/bin/env python3
"""Divide a table's lines into near-equal runs. The name is Kaldi's, and this is Python."""

from pathlib import Path

from asrkit.bin.script import input_file, script
from asrkit.files import stream_lines, write_text
from asrkit.formats.partition import in_runs

with script(__doc__) as parser:
    parser.add_argument("-j", type=int, nargs=2, metavar=("PARTS", "PART"), help="one part alone")
    parser.add_argument("--one-based", action="store_true", help="PART counts from 1, not from 0")
    parser.add_argument("table", type=input_file)
    parser.add_argument("outputs", type=Path, nargs="*")
    given = parser.parse_intermixed_args()

    lines = [f"{line}\n" for line in stream_lines(given.table)]
    count = given.j[0] if given.j else len(given.outputs)
    if not 1 <= count <= len(lines):
        parser.error(f"the table has {len(lines)} lines, so ask for 1 to that many parts")
    parts = in_runs(lines, count)
    if given.j:
        if not 0 <= (index := given.j[1] - given.one_based) < count or len(given.outputs) > 1:
            parser.error("-j takes the number of parts, one of them, and at most one output")
        parts = [parts[index]]
    if not given.outputs:
        print("".join(parts[0]), end="")
    for path, part in zip(given.outputs, parts, strict=False):
        write_text(path, "".join(part))
