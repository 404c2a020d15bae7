#!/usr/bin/env python3
"""Print the lines in an order that the seed fixes. The name is Kaldi's, and this is Python."""

import random

from asrkit.bin.script import input_file, script
from asrkit.files import stream_lines

with script(__doc__) as parser:
    parser.add_argument("--srand", type=int, default=0, help="the random seed")
    parser.add_argument("files", type=input_file, nargs="*", default=[None])
    given = parser.parse_args()

    lines = [line for path in given.files for line in stream_lines(path)]
    random.Random(given.srand).shuffle(lines)
    for line in lines:
        print(line)
