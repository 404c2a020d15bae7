#!/usr/bin/env python3
"""Print the lines whose id starts a line of the list. The name is Kaldi's, and this is Python."""

from asrkit.bin.script import input_file, script
from asrkit.files import stream_lines

with script(__doc__) as parser:
    parser.add_argument("--exclude", action="store_true", help="print the other lines instead")
    parser.add_argument("-f", type=int, default=1, help="the column of the id, from 1")
    parser.add_argument("id_list", type=input_file)
    parser.add_argument("tables", type=input_file, nargs="*", default=[None])
    given = parser.parse_args()
    if given.f < 1:
        parser.error("-f must be 1 or more")

    listed = {word for line in stream_lines(given.id_list) for word in line.split()[:1]}
    for line in (line for path in given.tables for line in stream_lines(path) if line.strip()):
        if listed.isdisjoint(line.split()[given.f - 1 : given.f]) == given.exclude:
            print(line)
