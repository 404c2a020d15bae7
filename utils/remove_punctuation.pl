#!/usr/bin/env python3
"""Remove all punctuation but apostrophes. The name is ESPnet1's, and this is Python."""

from asrkit.bin.script import input_file, script
from asrkit.files import stream_lines
from asrkit.text.punctuation import without_punctuation

with script(__doc__) as parser:
    parser.add_argument("text", type=input_file, nargs="?")
    for line in stream_lines(parser.parse_args().text):
        print(without_punctuation(line))
